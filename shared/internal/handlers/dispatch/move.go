package dispatch

import (
	"context"
	"errors"

	"ecsq/shared/internal/aws/ecsapi"
	"ecsq/shared/internal/aws/store"
	"ecsq/shared/internal/core/plan"
	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
)

// followFamily amends the answer to a launch whose revision is gone. A request
// that named only the family is planned again, for the family's active revision:
// that may have another size, other containers and other roles.
func (d *Invocation) followFamily(ctx context.Context, record *store.Record, slot int, answer run.Answer) run.Answer {
	role, _ := record.Plan.Locate(slot)
	option := record.Run.Slots[slot].Intent.Option
	parsed, err := request.Reopen(record.Plan.Request)
	if err != nil || ecsapi.NamesRevision(*parsed.Request.Roles[role].Options[option].TaskDefinition) {
		return answer
	}
	// A deploy may deregister the old revision before it registers the new.
	answer.Outcome = run.Retryable
	gone := record.Plan.Option(slot, option).TaskDefinition()
	// An earlier run has usually looked the family up already.
	for _, asOf := range []run.Instant{0, d.Now()} {
		planned, err := plan.Build(ctx, parsed.Request, d.Stack, d.Described.AsOf(asOf))
		if refusal, refused := errors.AsType[*request.Refusal](err); refused && asOf != 0 {
			answer.Outcome, answer.Message = run.Refused, gone+" was deregistered, and the active revision does not suit the request: "+refusal.Error()
		} else if err == nil && planned.Option(slot, option).TaskDefinition() != gone {
			answer.MoveTo = planned.Option(slot, option)
			break
		}
	}
	return answer
}
