package localdynamo

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"ecsq/shared/internal/local/wire"
)

const (
	maxTransactionItems = 100
	maxTransactionBytes = 4 << 20
	maxTokenLength      = 36
	tokenLifetime       = 10 * time.Minute
	conflictMessage     = "Transaction is ongoing for the item"
)

type transactInput struct {
	TransactItems      []transactItem
	ClientRequestToken string
}

type transactItem struct {
	Put    *putInput
	Update *updateInput
	Delete *deleteInput
}

type cancellationReason struct {
	Code    string
	Message string `json:",omitempty"`
}

// requests returns the writes that the item holds. A valid one holds one.
func (item transactItem) requests() []planner {
	var requests []planner
	if item.Put != nil {
		requests = append(requests, item.Put)
	}
	if item.Update != nil {
		requests = append(requests, item.Update)
	}
	if item.Delete != nil {
		requests = append(requests, item.Delete)
	}
	return requests
}

func (item transactItem) plan(s *Service) (*write, error) {
	requests := item.requests()
	if len(requests) != 1 {
		return nil, invalid("TransactItems can only contain one of Check, Put, Update or Delete")
	}
	return requests[0].plan(s)
}

func (s *Service) transactWriteItems(in transactInput) (struct{}, error) {
	var done struct{}
	token := in.ClientRequestToken
	if len(token) > maxTokenLength {
		return done, invalid("ClientRequestToken must have length less than or equal to %d", maxTokenLength)
	}
	writes, err := s.planTransaction(in.TransactItems)
	if err != nil {
		return done, err
	}
	if first, repeated := s.committed[token]; repeated {
		if !reflect.DeepEqual(first, in.TransactItems) {
			return done, wire.Errorf("IdempotentParameterMismatchException", "The token was used with other parameters")
		}
		for _, w := range writes {
			s.usage.ReadUnits += 2 * readUnits(w.old.bytes(), true)
		}
		return done, nil
	}
	throttled := s.admitTransaction(writes)
	if err := cancellation(writes, throttled); err != nil {
		return done, err
	}
	for _, w := range writes {
		s.commit(w)
		s.lock(w.table, w.key)
	}
	if token != "" {
		s.committed[token] = in.TransactItems
		s.clock.After(tokenLifetime, func() { delete(s.committed, token) })
	}
	return done, nil
}

func (s *Service) planTransaction(items []transactItem) ([]*write, error) {
	if len(items) == 0 || len(items) > maxTransactionItems {
		return nil, invalid("TransactItems must have between 1 and %d members", maxTransactionItems)
	}
	writes := make([]*write, 0, len(items))
	size := 0
	for _, item := range items {
		w, err := item.plan(s)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(writes, func(other *write) bool { return other.table == w.table && other.key == w.key }) {
			return nil, invalid("Transaction request cannot include multiple operations on one item")
		}
		size += w.next.bytes()
		if size > maxTransactionBytes {
			return nil, invalid("Transaction request cannot be larger than 4 MB")
		}
		writes = append(writes, w)
	}
	return writes, nil
}

// admitTransaction returns the message for each write that is throttled. If none
// is, it bills them all: a cancelled transaction costs as much as a committed one.
func (s *Service) admitTransaction(writes []*write) map[*write]string {
	commits := !slices.ContainsFunc(writes, func(w *write) bool { return !w.allowed || w.table.locked[w.key] })
	demands := make([][]demand, len(writes))
	total := 0.0
	for i, w := range writes {
		units := 2 * writeUnits(w.bytes())
		demands[i] = w.demands(units, commits)
		total += units
	}
	refused := s.admit(slices.Concat(demands...))
	if refused == nil {
		s.usage.WriteUnits += total
		return nil
	}
	throttled := map[*write]string{}
	for i, w := range writes {
		if j := slices.IndexFunc(demands[i], func(d demand) bool { return slices.Contains(refused, d) }); j >= 0 {
			throttled[w] = demands[i][j].throttledMessage()
		}
	}
	return throttled
}

// cancellation returns why a transaction cannot commit, or nil if it can.
func cancellation(writes []*write, throttled map[*write]string) error {
	reasons := make([]cancellationReason, len(writes))
	codes := make([]string, len(writes))
	for i, w := range writes {
		reasons[i] = w.cancellationReason(throttled[w])
		codes[i] = reasons[i].Code
	}
	cancelled := slices.ContainsFunc(codes, func(code string) bool { return code != "None" })
	if !cancelled {
		return nil
	}
	err := wire.Errorf("TransactionCanceledException",
		"Transaction cancelled, please refer cancellation reasons for specific reasons [%s]", strings.Join(codes, ", "))
	err.Fields = map[string]any{"CancellationReasons": reasons}
	return err
}

func (w *write) cancellationReason(throttledMessage string) cancellationReason {
	switch {
	case throttledMessage != "":
		return cancellationReason{Code: "ThrottlingError", Message: throttledMessage}
	case w.table.locked[w.key]:
		return cancellationReason{Code: "TransactionConflict", Message: conflictMessage}
	case !w.allowed:
		return cancellationReason{Code: "ConditionalCheckFailed", Message: conditionFailedMessage}
	}
	return cancellationReason{Code: "None"}
}

func (s *Service) lock(t *table, k key) {
	if s.TransactionWindow > 0 {
		t.locked[k] = true
		s.clock.After(s.TransactionWindow, func() { delete(t.locked, k) })
	}
}
