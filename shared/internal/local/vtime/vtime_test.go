package vtime_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ecsq/shared/internal/local/vtime"
)

// stage is a scheduler that notes what happens when.
type stage struct {
	*vtime.Scheduler
	t     *testing.T
	notes []string
}

var start = time.Unix(0, 0)

func newStage(t *testing.T) *stage {
	s := &stage{Scheduler: vtime.New(start), t: t}
	t.Cleanup(s.Close)
	return s
}

func (s *stage) note(what any) {
	s.notes = append(s.notes, fmt.Sprintf("%v@%v", what, s.Now().Sub(start)))
}

func (s *stage) pass(d time.Duration) { _ = s.Sleep(context.Background(), d) }

func (s *stage) expect(want string) {
	s.t.Helper()
	if got := strings.Join(s.notes, " "); got != want {
		s.t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTimersFireByTimeAndThenInOrderSet(t *testing.T) {
	s := newStage(t)
	for i, d := range []time.Duration{2 * time.Second, time.Second, time.Second, -time.Second, time.Hour} {
		s.After(d, func() { s.note(i) })
	}
	s.pass(time.Minute)
	s.note("owner")
	s.expect("3@0s 1@1s 2@1s 0@2s owner@1m0s")
}

func TestParallelKeepsToItsWidth(t *testing.T) {
	s := newStage(t)
	s.Go(func() {
		s.Parallel(0, 2, func(int) { s.note("never") })
		s.Parallel(4, 2, func(i int) {
			s.pass(time.Duration(i+1) * time.Second)
			s.note(i)
		})
		s.note("done")
	})
	s.pass(time.Minute)
	s.expect("0@1s 1@2s 2@4s 3@6s done@6s")
}

func TestOnlyTheFirstWakeCounts(t *testing.T) {
	s := newStage(t)
	s.Go(func() {
		s.Wait(func(wake func()) {
			wake()
			s.After(time.Second, wake)
		})
		s.note("woken")
		s.pass(5 * time.Second)
		s.note("slept")
	})
	s.pass(time.Minute)
	s.expect("woken@0s slept@5s")
}

func TestSleepReportsAnEndedContext(t *testing.T) {
	s := newStage(t)
	ctx, cancel := context.WithCancel(t.Context())
	s.After(time.Second, cancel)
	s.note(s.Sleep(ctx, 2*time.Second))
	s.note(s.Sleep(ctx, time.Hour))
	s.expect("context canceled@2s context canceled@2s")
}

func TestPanics(t *testing.T) {
	for want, body := range map[string]func(*stage){
		"nothing is left to do": func(s *stage) { s.Wait(func(func()) {}) },
		"vtime_test.go":         func(s *stage) { s.Go(func() { panic("boom") }); s.pass(time.Second) },
	} {
		s := newStage(t)
		func() {
			defer func() {
				if cause := fmt.Sprint(recover()); !strings.Contains(cause, want) {
					t.Errorf("want a panic with %q, got %s", want, cause)
				}
			}()
			body(s)
		}()
		s.pass(time.Minute) // the owner is still the owner
	}
}

func TestCloseUnwindsBlockedProcesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if a goroutine is left
		s := newStage(t)
		s.Go(func() {})
		s.Go(func() {
			defer s.note("unwound")
			defer s.pass(time.Second)
			s.Parallel(2, 2, func(int) { s.pass(time.Hour) })
			s.note("never")
		})
		s.pass(time.Second)
		s.Close()
		s.expect("unwound@1s")
	})
}

func TestFollowKeepsLevelWithTheWallClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := newStage(t), time.Now()
		ctx, cancel := context.WithCancel(t.Context())
		s.After(time.Second, func() { s.note(time.Since(began)) })
		go func() {
			defer cancel()
			time.Sleep(2 * time.Second)
			if err := s.Do(ctx, func() { s.pass(3 * time.Second); s.note(time.Since(began)) }); err != nil {
				t.Error(err)
			}
		}()
		s.Follow(ctx)
		s.expect("1s@1s 5s@5s")
		if err := s.Do(ctx, func() {}); !errors.Is(err, context.Canceled) {
			t.Errorf("Do after Follow gave %v", err)
		}
	})
}
