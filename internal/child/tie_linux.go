package child

import "syscall"

// tie also gives the child a process group of its own, so that Ctrl-C reaches only the parent, which
// can then stop its children in order.
func tie(attr *syscall.SysProcAttr, orphaned syscall.Signal) {
	attr.Pdeathsig, attr.Setpgid = orphaned, true
}
