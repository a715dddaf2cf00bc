package child

import (
	"os"
	"os/exec"
	"syscall"
)

// nobody is the customary id of the user and the group that own nothing.
const nobody = 65534

// Unprivileged makes cmd run as the user nobody when this process is root. Postgres and PgBouncer refuse root.
func Unprivileged(cmd *exec.Cmd) *exec.Cmd {
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// Share hands path to the user that Unprivileged commands run as.
func Share(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(path, nobody, nobody)
}
