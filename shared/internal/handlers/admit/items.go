package admit

import (
	"context"
	"errors"

	"ecsq/shared/internal/aws/store"
)

// pageTries is how often a request comes back, over at least half an hour, for
// the pages of items that it has overtaken.
const pageTries = 14

// storeItems makes sure that an array's items are stored before the array is. If
// they are not, it has dealt with the message.
func (v *invocation) storeItems(ctx context.Context, a arrival) (stored bool, err error) {
	if a.request.Items != nil {
		for _, page := range a.request.Pages() {
			err = errors.Join(err, v.Store.PutItems(ctx, page))
		}
		return err == nil, err
	}
	switch err = v.Store.KeepItems(ctx, a.request.ItemPages); {
	case !errors.Is(err, store.ErrNoItems):
		return err == nil, err
	case a.receives < pageTries:
		a.backOff(v.Random)
		return false, nil
	}
	return false, v.refuse(ctx, a.message, a.id, a.request.TaskToken, "itemPages: some never arrived, or have expired; send the list again with `ecsq submit --items`")
}
