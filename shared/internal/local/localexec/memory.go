package localexec

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const memoryInterval = 100 * time.Millisecond

// memoryWatch stands in for a container's memory limit, which takes privileges
// to set. One look at /proc serves all programs; without /proc none has a limit.
type memoryWatch struct {
	mutex    sync.Mutex
	lookedAt time.Time
	byGroup  map[int]int64
}

// watch returns a channel that is closed if a process group goes over a limit. Zero is none.
func (w *memoryWatch) watch(group, mebibytes int) (overLimit <-chan struct{}, stop func()) {
	over := make(chan struct{})
	stopped := make(chan struct{})
	if mebibytes > 0 {
		go w.poll(group, int64(mebibytes)<<20, over, stopped)
	}
	return over, func() { close(stopped) }
}

// poll closes over once a group holds more than limit bytes, unless stopped is closed first.
func (w *memoryWatch) poll(group int, limit int64, over chan<- struct{}, stopped <-chan struct{}) {
	ticks := time.Tick(memoryInterval)
	for {
		select {
		case <-stopped:
			return
		case <-ticks:
			if w.used(group) > limit {
				close(over)
				return
			}
		}
	}
}

func (w *memoryWatch) used(group int) int64 {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if time.Since(w.lookedAt) >= memoryInterval/2 {
		w.byGroup = memoryByGroup()
		w.lookedAt = time.Now()
	}
	return w.byGroup[group]
}

// memoryByGroup returns the bytes that each process group holds. Pages of files
// don't count, since the kernel would drop them before it killed a container.
func memoryByGroup() map[int]int64 {
	used := map[int]int64{}
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		// A process that has gone reads as empty.
		stat, _ := os.ReadFile(process + "/stat")
		statm, _ := os.ReadFile(process + "/statm")
		var state string
		var parent, group int
		var size, resident, shared int64
		afterName := string(stat[strings.LastIndexByte(string(stat), ')')+1:])
		_, _ = fmt.Sscan(afterName, &state, &parent, &group)
		_, _ = fmt.Sscan(string(statm), &size, &resident, &shared)
		used[group] += (resident - shared) * int64(os.Getpagesize())
	}
	return used
}
