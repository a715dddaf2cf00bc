//go:build !linux

package child

import "syscall"

// tie leaves the child in its parent's process group, where at least Ctrl-C and a closed terminal reach it.
func tie(*syscall.SysProcAttr, syscall.Signal) {}
