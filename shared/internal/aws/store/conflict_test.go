package store

import (
	"errors"
	"fmt"
	"testing"
)

func TestAConflictHidesNoOtherError(t *testing.T) {
	wrapped := func(errs ...error) error { return fmt.Errorf("saving: %w", errors.Join(errs...)) }
	for _, c := range []struct {
		err  error
		want bool
	}{
		{nil, false},
		{ErrChanged, true},
		{wrapped(ErrChanged, errContended), true},
		{wrapped(ErrChanged, errors.New("access denied")), false},
		{wrapped(errThrottled), false},
	} {
		if got := IsConflict(c.err); got != c.want {
			t.Errorf("IsConflict(%v) is %v", c.err, got)
		}
	}
}
