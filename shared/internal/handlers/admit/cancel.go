package admit

import (
	"context"

	"ecsq/shared/internal/aws/telemetry"
	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
)

func (v *invocation) cancel(ctx context.Context, cancel request.Cancel) error {
	record, err := v.Store.LoadID(ctx, cancel.ID)
	if err != nil {
		return err
	}
	id := record.Run.ID
	err = v.ApplyAndFollowUp(ctx, record, run.Cancel{})
	return telemetry.WithRunID(id, err)
}
