package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/rig"
)

// typeInZsh presses Tab in an interactive zsh that has no start-up files, and prints the line that results.
const typeInZsh = `zmodload zsh/zpty; zpty z zsh -f -i
zpty -w z 'eval "$(postern completion zsh)"; show() { print -r -- $BUFFER > line; print SHO""WN }; zle -N show; bindkey "^T" show; print REA""DY'
zpty -r z seen '*READY*'; zpty -w -n z "$LINE"$'\t\C-t'; zpty -r z seen '*SHOWN*'; cat line`

func TestShellCompletion(t *testing.T) {
	t.Parallel()
	home := filepath.Join(t.TempDir(), "Ana's files")
	schemasWrite(t, home, "connector.json", "")
	rig.Output(t, rig.Command{Path: "cp", Args: []string{rig.Postern(t), home}})

	for shell, script := range map[string]string{
		// Bash runs the command that it was given with -C, and offers files if that prints nothing.
		"bash": `complete() { [ "$2 $5" = "default -C" ] && COMP_LINE=$LINE bash -c "$6" | grep . || compgen -f "${LINE##* }"; }; eval "$(postern completion bash)"`,
		"zsh":  typeInZsh,
		"fish": `postern completion fish | source; complete --do-complete $LINE`,
	} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(err)
			}
			for line, want := range map[string]string{
				"postern pa":                           "parked",
				"postern parked ret":                   "retry",
				"postern relay --sig":                  "--signing-key",
				"postern migrate --for p":              "producer",
				"postern relay --debezium-config conn": "connector.json",
			} {
				env := []string{"LINE=" + line, "HOME=" + home, "PATH=" + home + ":" + os.Getenv("PATH")}
				got := rig.Output(t, rig.Command{Path: shell, Args: []string{"-c", script}, Dir: home, Env: env})
				if !strings.HasSuffix(strings.TrimSpace(got), want) || strings.Count(got, "\n") != 1 {
					t.Errorf("%q is completed as %q, want %q", line, got, want)
				}
			}
		})
	}
}
