package operate

import (
	"context"
	"encoding/json"
	"fmt"

	"ecsq/shared/internal/request"
	"ecsq/shared/internal/run"
	"ecsq/shared/internal/store"
)

// RetryRequest returns an ended run's request as a new one, under newID if that
// is set. For an array it covers the members that failed, and the cancelled ones
// if asked.
func (o Operator) RetryRequest(ctx context.Context, id, newID string, alsoCancelled bool) (*request.Request, error) {
	record, err := o.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	var indexes []int
	switch r := record.Run; {
	case !r.Status.Final():
		return nil, Unfit(fmt.Sprintf("%q is still %s; wait for it to end, or cancel it", id, r.Status))
	case r.Reason == run.InvalidRequest:
		return nil, Unfit(fmt.Sprintf("%q was refused, so its request is among the dead letters; see `ecsq dead-letters list`", id))
	case r.Member != nil:
		indexes = []int{r.Member.Index}
	case r.Array != nil && r.Array.Opened > 0: // else it ended as a whole, before it had members
		if indexes, err = o.indexesToRetry(ctx, record, alsoCancelled); err != nil {
			return nil, err
		}
	}
	return retryOf(id, newID, record.Plan.Request, indexes)
}

func (o Operator) indexesToRetry(ctx context.Context, parent *store.Record, alsoCancelled bool) (indexes []int, err error) {
	err = o.members(ctx, parent, func(members []*store.Record) (bool, error) {
		for _, member := range members {
			if status := member.Run.Status; status == run.Failed || status == run.Cancelled && alsoCancelled {
				indexes = append(indexes, member.Run.Member.Index)
			}
		}
		return true, nil
	})
	switch {
	case err != nil || indexes != nil:
		return indexes, err
	case parent.Run.Status == run.Cancelled:
		return nil, Unfit(fmt.Sprintf("no member of %q failed; add --cancelled to send the cancelled ones again", parent.Run.ID))
	}
	return nil, Unfit(fmt.Sprintf("no member of %q failed", parent.Run.ID))
}

func retryOf(id, newID string, original json.RawMessage, indexes []int) (*request.Request, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(original, &fields); err != nil {
		return nil, fmt.Errorf("reading the stored request of %q: %w", id, err)
	}
	fields["retryOf"], _ = json.Marshal(id)
	fields["id"], _ = json.Marshal(newID) // empty is unset
	if indexes != nil {
		delete(fields, "count")
		fields["indexes"], _ = json.Marshal(request.FormatIndexes(indexes))
	}
	body, _ := json.Marshal(fields)
	message, err := request.Parse(body)
	if err != nil {
		return nil, fmt.Errorf("the retry of %q is not a valid request: %w", id, err)
	}
	return message.Request, nil
}
