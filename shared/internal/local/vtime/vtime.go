// Package vtime is the clock of the embedded AWS: a discrete-event scheduler
// that runs one process at a time. Nothing under it needs a lock, hours pass
// in milliseconds, and the same inputs always give the same interleaving.
//
// The goroutine that owns a Scheduler drives it: its own Sleep runs the world
// for that long. Follow drives it by the wall clock instead.
package vtime

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime/debug"
	"time"

	"github.com/google/btree"
)

// Scheduler implements platform.Clock. Only Do may be called from a goroutine
// other than its owner and its processes.
type Scheduler struct {
	now      time.Time
	timers   *btree.BTreeG[timer]
	sequence uint64
	current  *worker
	workers  []*worker
	idle     []*worker
	outside  chan func()
}

// New returns a scheduler whose time stands at start.
func New(start time.Time) *Scheduler {
	return &Scheduler{now: start, timers: btree.NewG(16, timer.before), outside: make(chan func())}
}

// Now returns the virtual time.
func (s *Scheduler) Now() time.Time { return s.now }

// After calls fn once d has passed. fn must not block; it may call Go.
func (s *Scheduler) After(d time.Duration, fn func()) {
	s.sequence++
	s.timers.ReplaceOrInsert(timer{at: s.now.Add(max(d, 0)), sequence: s.sequence, fire: fn})
}

// Go starts a process, which may block in Sleep, Wait and Parallel.
func (s *Scheduler) Go(body func()) {
	s.After(0, func() {
		w := s.takeWorker()
		w.body = body
		s.resume(w)
	})
}

// Wait blocks the caller until the function given to arm is first called.
func (s *Scheduler) Wait(arm func(wake func())) {
	if s.current == nil {
		s.runUntilWoken(arm)
		return
	}
	s.suspendUntilWoken(s.current, arm)
}

// runUntilWoken is how the owner waits: it drives the scheduler meanwhile.
func (s *Scheduler) runUntilWoken(arm func(wake func())) {
	woken := false
	arm(func() { woken = true })
	for !woken {
		if s.timers.Len() == 0 {
			panic("vtime: waiting for something that nothing is left to do")
		}
		s.fireNext()
	}
}

// suspendUntilWoken is how a process waits: it hands control back to the owner.
func (s *Scheduler) suspendUntilWoken(w *worker, arm func(wake func())) {
	woken := false
	arm(func() {
		if !woken {
			s.After(0, func() { s.resume(w) })
		}
		woken = true
	})
	resumed := w.yield(struct{}{})
	if !resumed {
		panic(errClosed)
	}
}

// Sleep blocks the caller for d. It notices an ended context only before and
// after, since contexts end outside virtual time.
func (s *Scheduler) Sleep(ctx context.Context, d time.Duration) error {
	if ctx.Err() == nil {
		s.Wait(func(wake func()) { s.After(d, wake) })
	}
	return ctx.Err()
}

// Parallel calls body(0) to body(n-1) in at most width processes, and waits.
func (s *Scheduler) Parallel(n, width int, body func(i int)) {
	next := 0
	work := func() {
		for next < n {
			i := next
			next++
			body(i)
		}
	}
	running := min(n, width)
	if running <= 1 {
		work()
		return
	}
	s.Wait(func(wake func()) {
		for range running {
			s.Go(func() {
				work()
				running--
				if running == 0 {
					wake()
				}
			})
		}
	})
}

// Follow keeps virtual time level with the wall clock and serves Do, until
// the context ends.
func (s *Scheduler) Follow(ctx context.Context) {
	began := time.Now()
	origin := s.now
	catchUp := func() { s.advanceTo(origin.Add(time.Since(began))) }
	for {
		catchUp()
		var nextTimer <-chan time.Time
		if next, ok := s.timers.Min(); ok {
			nextTimer = time.After(next.at.Sub(s.now))
		}
		select {
		case <-ctx.Done():
			return
		case <-nextTimer:
		case body := <-s.outside:
			catchUp()
			s.Go(body)
		}
	}
}

// advanceTo fires the timers that are due by target, and moves the time there.
func (s *Scheduler) advanceTo(target time.Time) {
	for {
		next, found := s.timers.Min()
		if !found || next.at.After(target) {
			break
		}
		s.fireNext()
	}
	s.now = target
}

// Do runs body as a process of a scheduler that is in Follow, and waits for
// it. After an error, body may still run.
func (s *Scheduler) Do(ctx context.Context, body func()) error {
	done := make(chan struct{})
	process := func() {
		defer close(done)
		body()
	}
	select {
	case s.outside <- process:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// errClosed unwinds a process that Close finds blocked.
var errClosed = errors.New("vtime: the scheduler is closed")

// Close drops all timers and ends all processes, running their deferred calls,
// so that no goroutine is left. Only the owner may call it.
func (s *Scheduler) Close() {
	for _, w := range s.workers {
		s.current = w
		w.stop()
	}
	s.current = nil
	s.workers = nil
	s.idle = nil
	s.timers.Clear(false)
}

func (s *Scheduler) fireNext() {
	next, _ := s.timers.DeleteMin()
	s.now = next.at
	next.fire()
}

// A worker is a coroutine that runs one process after another, which spares
// each of them growing a stack deep enough for the AWS SDK.
type worker struct {
	body  func()
	next  func() (struct{}, bool)
	yield func(struct{}) bool
	stop  func()
}

func (s *Scheduler) takeWorker() *worker {
	if last := len(s.idle) - 1; last >= 0 {
		w := s.idle[last]
		s.idle = s.idle[:last]
		return w
	}
	w := &worker{}
	w.next, w.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer passPanicOn()
		w.yield = yield
		for more := true; more; more = yield(struct{}{}) {
			w.body()
			w.body = nil
			s.idle = append(s.idle, w)
		}
	})
	s.workers = append(s.workers, w)
	return w
}

// passPanicOn adds the process's stack to a panic, which surfaces in the owner
// and would show only the owner's.
func passPanicOn() {
	cause := recover()
	err, _ := cause.(error)
	if cause != nil && !errors.Is(err, errClosed) {
		panic(fmt.Sprintf("%v\n\nin a process of the virtual clock:\n%s", cause, debug.Stack()))
	}
}

func (s *Scheduler) resume(w *worker) {
	s.current = w
	defer func() { s.current = nil }()
	w.next()
}

type timer struct {
	at       time.Time
	sequence uint64
	fire     func()
}

// before orders timers by time, and those of one moment as they were set.
func (t timer) before(other timer) bool {
	if order := t.at.Compare(other.at); order != 0 {
		return order < 0
	}
	return t.sequence < other.sequence
}
