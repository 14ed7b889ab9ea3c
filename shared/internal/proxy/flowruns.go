package proxy

import (
	"context"
	"errors"
	"slices"
	"time"

	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/proxy/prefect"
)

const (
	// flowRunMemory is how long an outage of Prefect may be for a deletion to be noticed after it.
	flowRunMemory = 24 * time.Hour
	// flowRunPatience is how long RunTask waits for Prefect.
	flowRunPatience = 2 * time.Second
)

// rememberFlowRun notes that this proxy's Prefect has a flow run. Only that tells one that
// was deleted from another server's, which may share the stack and even the server's URL.
func (p *Proxy) rememberFlowRun(ctx context.Context, id string) {
	if p.Options.Prefect == nil || id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, flowRunPatience)
	defer cancel()
	if _, err := p.Options.Prefect.State(ctx, id); err == nil { // otherwise Watch will ask again
		p.flowRuns.put(id, true)
	}
}

// stopWithdrawn cancels those of the runs that have not started and whose flow runs were
// cancelled or deleted. Prefect's worker does neither by default.
func (w *watcher) stopWithdrawn(ctx context.Context, batch []store.StandInEntry, runs map[string]*state) error {
	waiting := slices.DeleteFunc(slices.Clone(batch), func(s store.StandInEntry) bool {
		hasNoProcess := runs[s.ID].Status == run.Waiting || runs[s.ID].Status == run.Starting
		return s.FlowRun == "" || s.StopRequestedAt != 0 || !hasNoProcess
	})
	if w.proxy.Options.Prefect == nil || len(waiting) == 0 {
		return nil
	}
	ids := make([]string, len(waiting))
	for i, s := range waiting {
		ids[i] = s.FlowRun
	}
	states, err := w.proxy.Options.Prefect.States(ctx, ids)
	if err != nil {
		return err
	}
	for _, s := range waiting {
		how, err := w.withdrawal(ctx, s.FlowRun, states[s.FlowRun])
		if err != nil {
			return err
		}
		if how == "" {
			continue
		}
		if _, err := w.proxy.stop(ctx, s.ID, "Its Prefect flow run was "+how+"."); err != nil {
			return err
		}
		w.proxy.Options.Notice("cancelled run %s, because its Prefect flow run was %s", s.ID, how)
	}
	return nil
}

// withdrawal returns "cancelled", "deleted" or "". listed is empty if a list left the flow run out.
func (w *watcher) withdrawal(ctx context.Context, id string, listed prefect.StateType) (string, error) {
	if listed == "" {
		if !w.known[id] {
			return "", nil
		}
		// The list may only have been cut short.
		var err error
		listed, err = w.proxy.Options.Prefect.State(ctx, id)
		if errors.Is(err, prefect.ErrNoFlowRun) {
			return "deleted", nil
		}
		if err != nil {
			return "", err
		}
	}
	w.proxy.flowRuns.put(id, true)
	if listed == prefect.Cancelling || listed == prefect.Cancelled {
		return "cancelled", nil
	}
	return "", nil
}
