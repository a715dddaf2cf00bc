package main

import (
	"os"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/display"
)

// Each script runs the program with the line so far in COMP_LINE, which cli.Main answers. With no answer it offers files.
const (
	bashCompletion = "complete -o default -o bashdefault -C %s postern\n"

	zshCompletion = `(( $+functions[compdef] )) || { autoload -U compinit && compinit -i }
_postern() {
  local -a found=(${(f)"$(COMP_LINE="${words[1,CURRENT]}" %s)"})
  compadd -a found || { compset -P '--*='; _files }
}
compdef _postern postern
`

	fishCompletion = `function __postern_complete
    set -lx COMP_LINE (commandline -cp)
    set -l found (%s)
    string join \n -- $found
    test -n "$found"
end
complete -c postern -f -n '__postern_complete >/dev/null' -a '(__postern_complete)'
`
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCmd) Help() string {
	return `Add one line to your shell's start-up file:

  ~/.bashrc                    eval "$(postern completion bash)"
  ~/.zshrc                     eval "$(postern completion zsh)"
  ~/.config/fish/config.fish   postern completion fish | source`
}

func (c *completionCmd) Run(out cli.Output) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	switch program := display.Word(self); c.Shell {
	case "bash":
		out.Printf(bashCompletion, display.Word(program)) // bash reads it as a command once more
	case "zsh":
		out.Printf(zshCompletion, program)
	case "fish":
		out.Printf(fishCompletion, program)
	}
	return nil
}
