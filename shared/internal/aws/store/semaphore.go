package store

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/core/sched"
)

// SemaphoreFullError means that a run could not acquire a semaphore.
type SemaphoreFullError struct{ Semaphore run.Semaphore }

func (e *SemaphoreFullError) Error() string {
	return "the run's " + string(e.Semaphore.Kind) + " is taken"
}

// SemaphoreState is who holds a semaphore, and who waits for it.
type SemaphoreState struct {
	run.Held
	// LastHolder is the id of the run that acquired it last.
	LastHolder string
	// Waiters are the pools to wake when it is released.
	Waiters []run.PoolID
	// CapHolds are what pools hold of a share's caps for runs that wait.
	CapHolds map[run.PoolID]sched.CapHold
}

// Unused reports whether nobody has any of the semaphore, or any held for them.
func (s SemaphoreState) Unused(now run.Instant) bool {
	for _, hold := range s.CapHolds {
		if hold.Until > now {
			return false
		}
	}
	return s.Runs == 0
}

// capHoldPrefix and a pool's id name the attribute with its CapHold.
const capHoldPrefix = "heldBy#"

func semaphoreKey(s run.Semaphore) item { return keyOf("gate#"+s.ID(), "gate") }

func decodeSemaphore(i item) SemaphoreState {
	state := SemaphoreState{
		Held:       run.Held{Runs: i.int("held"), Size: run.Size{CPU: i.int("cpu"), Memory: i.int("mib"), GPU: i.int("gpu")}},
		LastHolder: i.text("holder"),
		CapHolds:   map[run.PoolID]sched.CapHold{},
	}
	if waiters, ok := i["waiters"].(*types.AttributeValueMemberSS); ok {
		for _, pool := range waiters.Value {
			state.Waiters = append(state.Waiters, run.PoolID(pool))
		}
	}
	for name := range i {
		if pool, isHold := strings.CutPrefix(name, capHoldPrefix); isHold {
			var hold sched.CapHold
			i.hint(name, &hold)
			state.CapHolds[run.PoolID(pool)] = hold
		}
	}
	return state
}

// SetCapHold tells other pools what one holds of a share's caps. A share with no
// running run has no item, and nothing to wait for.
func (s *Store) SetCapHold(ctx context.Context, semaphore run.Semaphore, pool run.PoolID, hold sched.CapHold) error {
	return s.retryConflicts(ctx, func() error {
		_, err := s.update(ctx, change{
			key:       semaphoreKey(semaphore),
			update:    "SET #pool = :hold",
			condition: "attribute_exists(held)",
			names:     map[string]string{"#pool": capHoldPrefix + string(pool)},
			values:    item{":hold": jsonText(hold)},
		})
		return ignoreChanged(err)
	})
}

// Semaphore returns the present state of a semaphore.
func (s *Store) Semaphore(ctx context.Context, semaphore run.Semaphore) (SemaphoreState, error) {
	i, err := s.get(ctx, semaphoreKey(semaphore))
	return decodeSemaphore(i), err
}

// AwaitSemaphore has a pool woken by each release from now on, and returns the
// semaphore's state then. One that nobody holds takes no waiter.
func (s *Store) AwaitSemaphore(ctx context.Context, semaphore run.Semaphore, pool run.PoolID) (state SemaphoreState, err error) {
	err = s.retryConflicts(ctx, func() error {
		i, err := s.update(ctx, change{
			key:       semaphoreKey(semaphore),
			update:    "ADD waiters :pool",
			condition: "attribute_exists(held)",
			values:    item{":pool": &types.AttributeValueMemberSS{Value: []string{string(pool)}}},
		})
		state = decodeSemaphore(i)
		return ignoreChanged(err)
	})
	return state, err
}

// DropSemaphore deletes the item of a semaphore that nobody holds.
func (s *Store) DropSemaphore(ctx context.Context, semaphore run.Semaphore) error {
	return s.retryConflicts(ctx, func() error {
		return s.deleteIf(ctx, semaphoreKey(semaphore), "held = :none", item{":none": number(0)})
	})
}

// counts returns the update that adds a holder's amounts to a semaphore, or takes them off.
func (s *Store) counts(semaphore run.Semaphore, sign int) *types.Update {
	return &types.Update{
		TableName:        s.table,
		Key:              semaphoreKey(semaphore),
		UpdateExpression: aws.String("ADD held :held, cpu :cpu, mib :mib, gpu :gpu"),
		ExpressionAttributeValues: item{
			":held": number(sign),
			":cpu":  number(sign * semaphore.Size.CPU),
			":mib":  number(sign * semaphore.Size.Memory),
			":gpu":  number(sign * semaphore.Size.GPU),
		},
	}
}

// acquire adds one holder, or with none changes what a holder takes.
func (s *Store) acquire(semaphore run.Semaphore, id string, holders int) types.TransactWriteItem {
	update := s.counts(semaphore, 1)
	update.ExpressionAttributeValues[":held"] = number(holders)
	update.ExpressionAttributeValues[":id"] = text(id)
	update.UpdateExpression = aws.String("SET holder = :id " + *update.UpdateExpression)
	var conditions []string
	within := func(name string, amount, bound int) {
		if bound > 0 && (amount > 0 || holders > 0) {
			conditions = append(conditions, "(attribute_not_exists("+name+") OR "+name+" <= :"+name+"Left)")
			update.ExpressionAttributeValues[":"+name+"Left"] = number(bound - amount)
		}
	}
	within("held", holders, semaphore.Max)
	within("cpu", semaphore.Size.CPU, semaphore.MaxSize.CPU)
	within("mib", semaphore.Size.Memory, semaphore.MaxSize.Memory)
	within("gpu", semaphore.Size.GPU, semaphore.MaxSize.GPU)
	update.ConditionExpression = optional(strings.Join(conditions, " AND "))
	return types.TransactWriteItem{Update: update}
}

func (s *Store) release(semaphore run.Semaphore) types.TransactWriteItem {
	if semaphore.Kind == run.NameSemaphore { // it has one holder, and nobody waits for it
		return types.TransactWriteItem{Delete: &types.Delete{TableName: s.table, Key: semaphoreKey(semaphore)}}
	}
	return types.TransactWriteItem{Update: s.counts(semaphore, -1)}
}
