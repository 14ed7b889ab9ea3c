package proxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/aws/smithy-go"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/service"
)

const (
	// faultGap is how long a fault must stay away for its return to be news.
	faultGap = 10 * time.Minute
	// lastLookTime is how long a stack that does not answer may hold up the exit.
	lastLookTime = 3 * time.Second
)

// noticeFault says what failed, unless it is more of a fault that goes on. A launcher
// may poll many times a second.
func (p *Proxy) noticeFault(action string, err error) {
	isNew := p.faults.record(faultKind(action, err), p.clock.Now())
	if isNew {
		p.Options.Notice("%s failed: %v", action, err)
	}
}

// faultKind is the same for all errors with one cause. Their texts are not, as they
// name operations, ports and request ids.
func faultKind(action string, err error) string {
	api, answered := errors.AsType[smithy.APIError](err)
	switch {
	case !answered:
		return "no answer"
	case service.Denied(err):
		return "denied: " + action // each may lack a permission of its own
	}
	return api.ErrorCode()
}

// faults holds when each kind of fault was last seen.
type faults struct {
	mu     sync.Mutex
	seenAt map[string]time.Time
}

// record notes a fault, and reports whether its kind had stayed away for faultGap.
func (f *faults) record(kind string, now time.Time) (isNew bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.seenAt == nil {
		f.seenAt = map[string]time.Time{}
	}
	last := f.seenAt[kind]
	f.seenAt[kind] = now
	return now.Sub(last) > faultGap
}

// noticeEnd says why one of this proxy's runs did not succeed, which some launchers
// keep to themselves: Dask says only "Worker failed to start".
func (p *Proxy) noticeEnd(id string, r *state) {
	if !r.Status.Final() {
		return
	}
	wasAwaited := p.awaited.remove(id)
	if wasAwaited && r.Status != run.Succeeded {
		p.Options.Notice("run %s %s", id, outcome(r))
	}
}

// noticeLastEnds takes a last look at this proxy's runs, and returns how many go on.
// Their ends, which the exit may bring about, are no news.
func (p *Proxy) noticeLastEnds(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(ctx, lastLookTime)
	defer cancel()
	_, _ = p.runsOf(ctx, p.awaited.all()...) // `ecsq status` can still tell
	unfinished := p.awaited.all()
	for _, s := range unfinished {
		p.awaited.remove(s.ID)
	}
	return len(unfinished)
}

func (p *Proxy) noticeCancelled(count int) {
	switch {
	case count == 1:
		p.Options.Notice("cancelled 1 unfinished run at exit")
	case count > 1:
		p.Options.Notice("cancelled %d unfinished runs at exit", count)
	}
}
