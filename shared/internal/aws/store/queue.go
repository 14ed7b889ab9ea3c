package store

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"ecsq/shared/internal/core/run"
)

const (
	queuesPK = "lines"
	// indexLag is how long a run that joined a line may be missing from its
	// index before that costs it a wait for the sweep.
	indexLag = 3 * time.Second
	// queueLinger is how long an empty line's item is kept. It is longer than an
	// invocation, so that no run is still about to stand in it.
	queueLinger = 5 * time.Minute
)

// WaitQueue is what is known about a line as a whole; its runs are in an index. Every
// field is a hint that saves calls or time: a wrong one loses no run.
type WaitQueue struct {
	ID      run.QueueID
	Size    run.Size
	Fargate bool

	JoinedAt run.Instant
	EmptyAt  run.Instant

	// Message is what ECS said at MissedAt. Misses sets the pause until NextTryAt.
	Message   string
	MissedAt  run.Instant
	Misses    int
	NextTryAt run.Instant
	// LateMissAt is when a task last stopped for want of room. RunTask takes such
	// tasks, so for a while the line launches only Probes of them at a time.
	LateMissAt run.Instant
	Probes     int
	// LeaseUntil is set while one invocation launches from the line until it misses.
	LeaseUntil run.Instant
}

// Occupied reports whether a run has joined since the line was last found empty.
func (l *WaitQueue) Occupied() bool { return l.JoinedAt > l.EmptyAt }

// IndexMayLag reports whether a run may have joined that the index does not show.
func (l *WaitQueue) IndexMayLag(now run.Instant) bool { return now.Since(l.JoinedAt) < indexLag }

// Ready reports whether it is time to ask ECS, and nobody is doing so.
func (l *WaitQueue) Ready(now run.Instant) bool { return l.NextTryAt <= now && l.LeaseUntil <= now }

// Probing reports whether the line's next tasks are likely to stop for want of room.
func (l *WaitQueue) Probing(now run.Instant) bool { return now.Since(l.LateMissAt) < queueLinger }

// Stale reports whether an empty line's item may be deleted.
func (l *WaitQueue) Stale(now run.Instant) bool { return now.Since(l.JoinedAt) > queueLinger }

func queueKey(id run.QueueID) item { return keyOf(queuesPK, string(id)) }

func decodeQueue(id run.QueueID, i item) *WaitQueue {
	return &WaitQueue{
		ID: id, Size: run.Size{CPU: i.int("cpu"), Memory: i.int("mib"), GPU: i.int("gpu")}, Fargate: i.int("fargate") == 1,
		JoinedAt: i.instant("joinedAt"), EmptyAt: i.instant("emptyAt"), Message: i.text("cause"), MissedAt: i.instant("missedAt"),
		Misses: i.int("misses"), NextTryAt: i.instant("nextTryAt"), LeaseUntil: i.instant("leaseUntil"),
		LateMissAt: i.instant("lateMissAt"), Probes: i.int("probes"),
	}
}

// WaitQueue returns a line; one without an item is not Occupied.
func (s *Store) WaitQueue(ctx context.Context, id run.QueueID) (*WaitQueue, error) {
	i, err := s.get(ctx, queueKey(id))
	return decodeQueue(id, i), err
}

// WaitQueues returns the lines of a cluster or gate, or all of them if scope is "".
func (s *Store) WaitQueues(ctx context.Context, scope string) ([]*WaitQueue, error) {
	condition, values := "pk = :pk", item{":pk": text(queuesPK)}
	if scope != "" {
		condition, values[":scope"] = condition+" AND begins_with(sk, :scope)", text(run.QueuePrefix(scope))
	}
	var lines []*WaitQueue
	err := s.query(ctx, &dynamodb.QueryInput{
		KeyConditionExpression: &condition, ExpressionAttributeValues: values, ConsistentRead: aws.Bool(true),
	}, func(i item) bool {
		lines = append(lines, decodeQueue(run.QueueID(i.text("sk")), i))
		return true
	})
	return lines, err
}

// Join notes that a run is about to stand in a line. It comes before the run's
// own write, so that no line with a run in it is unknown to the sweep.
func (s *Store) Join(ctx context.Context, id run.QueueID, size run.Size, fargate bool) error {
	flag := 0
	if fargate {
		flag = 1
	}
	_, err := s.update(ctx, change{
		key: queueKey(id), update: "SET joinedAt = :now, cpu = :cpu, mib = :mib, gpu = :gpu, fargate = :fargate",
		values: item{":now": number(s.now()), ":cpu": number(size.CPU), ":mib": number(size.Memory), ":gpu": number(size.GPU), ":fargate": number(flag)},
	})
	return err
}

// Lease takes a line that is Ready, or returns ErrChanged.
func (s *Store) Lease(ctx context.Context, id run.QueueID, until run.Instant) (*WaitQueue, error) {
	i, err := s.update(ctx, change{
		key: queueKey(id), update: "SET leaseUntil = :until",
		condition: "attribute_exists(pk) AND (attribute_not_exists(leaseUntil) OR leaseUntil <= :now)" +
			" AND (attribute_not_exists(nextTryAt) OR nextTryAt <= :now)",
		values: item{":until": number(until), ":now": number(s.now())},
	})
	return decodeQueue(id, i), err
}

// Release gives a leased line back and returns it as it then is.
func (s *Store) Release(ctx context.Context, id run.QueueID) (*WaitQueue, error) {
	i, err := s.update(ctx, change{key: queueKey(id), update: "REMOVE leaseUntil", condition: "attribute_exists(pk)"})
	return decodeQueue(id, i), ignoreChanged(err)
}

// NoteMiss records what ECS said to a run of the line.
func (s *Store) NoteMiss(ctx context.Context, id run.QueueID, cause string) error {
	return s.amend(ctx, id, "SET cause = :cause, missedAt = :now", item{":cause": text(cause), ":now": number(s.now())})
}

// NoteLateMiss records that a task of the line stopped for want of room.
func (s *Store) NoteLateMiss(ctx context.Context, id run.QueueID, cause string) error {
	return s.amend(ctx, id, "SET cause = :cause, missedAt = :now, lateMissAt = :now, probes = :one",
		item{":cause": text(cause), ":now": number(s.now()), ":one": number(1)})
}

// PlanProbes rests a line until a time, when it may launch so many.
func (s *Store) PlanProbes(ctx context.Context, id run.QueueID, n int, at run.Instant) error {
	return s.amend(ctx, id, "SET probes = :n, nextTryAt = :at", item{":n": number(n), ":at": number(at)})
}

// BackOff is NoteMiss that also rests the line until a time.
func (s *Store) BackOff(ctx context.Context, id run.QueueID, cause string, misses int, until run.Instant) error {
	return s.amend(ctx, id, "SET cause = :cause, missedAt = :now, misses = :misses, nextTryAt = :until",
		item{":cause": text(cause), ":now": number(s.now()), ":misses": number(misses), ":until": number(until)})
}

// EndBackoff makes a line Ready before its time.
func (s *Store) EndBackoff(ctx context.Context, id run.QueueID) error {
	return s.amend(ctx, id, "REMOVE nextTryAt", nil)
}

func (s *Store) amend(ctx context.Context, id run.QueueID, update string, values item) error {
	_, err := s.update(ctx, change{key: queueKey(id), update: update, condition: "attribute_exists(pk)", values: values})
	return ignoreChanged(err)
}

// NoteEmpty records that a line is empty, unless a run has joined since it was read.
func (s *Store) NoteEmpty(ctx context.Context, line *WaitQueue) error {
	_, err := s.update(ctx, change{
		key: queueKey(line.ID), update: "SET emptyAt = :now REMOVE cause, missedAt, misses, nextTryAt", condition: "joinedAt = :joinedAt",
		values: item{":now": number(s.now()), ":joinedAt": number(line.JoinedAt)},
	})
	return ignoreChanged(err)
}

// DropQueue deletes an empty line's item, unless a run has joined since it was read.
func (s *Store) DropQueue(ctx context.Context, line *WaitQueue) error {
	return s.deleteIf(ctx, queueKey(line.ID), "joinedAt = :joinedAt", item{":joinedAt": number(line.JoinedAt)})
}
