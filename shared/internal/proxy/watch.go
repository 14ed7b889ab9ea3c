package proxy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/proxy/prefect"
)

const (
	// The pause between two looks at the open stand-ins. It grows with their number,
	// which bounds what looking costs.
	prefectPause, idlePause, pausePerStandIn = 5 * time.Second, time.Minute, 10 * time.Millisecond
	// unclaimedFor is how long a flow run's failure is kept for a proxy that can report it.
	unclaimedFor = 7 * 24 * time.Hour
)

// Watch tells Prefect of the flow runs that end badly, and closes the stand-ins whose
// runs have ended, until the context ends. It starts with what earlier proxies left.
func (p *Proxy) Watch(ctx context.Context) {
	pause, lastErr := idlePause, ""
	if p.Prefect != nil {
		pause = prefectPause
	}
	for w := (watcher{Proxy: p}); ; {
		open, err := w.look(ctx)
		if err == nil {
			lastErr = ""
		} else if ctx.Err() == nil && err.Error() != lastErr {
			lastErr = err.Error()
			p.Notice("looking for runs that have ended, which will be tried again: %v", err)
		}
		if p.Clock.Sleep(ctx, pause+time.Duration(open)*pausePerStandIn) != nil {
			return
		}
	}
}

type watcher struct {
	*Proxy
	// foreign holds the stand-ins whose flow runs this proxy's Prefect does not know.
	foreign map[string]bool
}

// look returns how many stand-ins were open. A failure with one does not hold up the rest.
func (w *watcher) look(ctx context.Context) (int, error) {
	entries, err := w.openStandIns(ctx)
	if err != nil {
		return 0, err
	}
	latest := map[string]run.Instant{}
	for _, s := range entries {
		latest[s.FlowRun] = max(latest[s.FlowRun], s.CreatedAt)
	}
	foreign := map[string]bool{}
	var prefectErr, closeErr error
	for batch := range slices.Chunk(entries, store.ReadBatch) {
		runs, err := w.runsOf(ctx, batch...)
		if err != nil {
			return len(entries), err
		}
		for _, s := range batch {
			r := runs[s.ID]
			// A flow run that was submitted again is the later task's to decide.
			news := r.Status != run.Succeeded && s.FlowRun != "" && s.CreatedAt == latest[s.FlowRun] && w.Now().Since(r.FinishedAt) < unclaimedFor
			switch {
			case !r.Status.Final():
				continue
			case !news:
			case w.Prefect == nil || w.foreign[s.ID] || errors.Is(prefectErr, prefect.ErrUnreachable):
				foreign[s.ID] = w.foreign[s.ID]
				continue
			default:
				err := w.Prefect.Crash(ctx, s.FlowRun, explain(r)+" See `ecsq status "+s.ID+"`.", s.CreatedAt.Time(), r.FinishedAt.Time())
				if foreign[s.ID] = errors.Is(err, prefect.ErrNoFlowRun); err != nil {
					if !foreign[s.ID] {
						prefectErr = err
					}
					continue
				}
			}
			closeErr = cmp.Or(closeErr, w.close(ctx, s.ID, r.FinishedAt))
		}
	}
	w.foreign = foreign
	return len(entries), errors.Join(prefectErr, closeErr)
}

func (w *watcher) close(ctx context.Context, id string, finishedAt run.Instant) error {
	s, err := w.standIns.one(ctx, id)
	if s == nil || s.ClosedAt != 0 {
		return err
	}
	_, err = w.update(ctx, s, func(s *store.StandIn) error {
		s.ClosedAt = finishedAt
		return nil
	})
	return err
}
