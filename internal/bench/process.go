package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime reads another process's CPU clock, which Linux numbers after its id.
func cpuTime(pid int) time.Duration {
	var now unix.Timespec
	check(unix.ClockGettime(int32(^pid<<3|2), &now))
	return time.Duration(now.Nano())
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peakMB is the most memory that a process has had resident.
func peakMB(pid int) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
	return must(strconv.ParseFloat(string(peakLine.FindSubmatch(status)[1]), 64)) * 1024 / 1e6
}
