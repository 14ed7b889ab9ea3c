package localdynamo

import (
	"slices"

	"ecsq/shared/internal/local/wire"
)

const conditionFailedMessage = "The conditional request failed"

// writeInput is what all writes have in common.
type writeInput struct {
	bindings
	TableName           string
	ConditionExpression *string
}

type putInput struct {
	writeInput
	Item attributes
}

type deleteInput struct {
	writeInput
	Key attributes
}

type updateInput struct {
	writeInput
	Key              attributes
	UpdateExpression *string
	ReturnValues     string
}

type writeOutput struct {
	Attributes attributes `json:",omitempty"`
}

// A planner works out what a write would do, and changes nothing.
type planner interface {
	plan(*Service) (*write, error)
}

// write is a valid request, and what it would do to the item as it is now.
type write struct {
	table     *table
	key       key
	old, next *row
	allowed   bool // whether its condition holds
	// returned is the reply's Attributes.
	returned attributes
}

func (w *write) bytes() int { return max(w.old.bytes(), w.next.bytes()) }

// begin finds the item and evaluates the condition.
func (in *writeInput) begin(s *Service, t *table, itemKey attributes, otherPlaceholders []string) (*write, error) {
	k, err := t.parseKey(itemKey)
	if err != nil {
		return nil, err
	}
	guard, err := s.conditions.parse(in.ConditionExpression)
	if err != nil {
		return nil, err
	}
	if err := in.check(slices.Concat(guard.placeholders, otherPlaceholders)); err != nil {
		return nil, err
	}
	w := &write{table: t, key: k, old: t.get(k)}
	w.allowed = guard.tree == nil || in.holds(guard.tree, w.old.attributes())
	return w, nil
}

func (in *putInput) plan(s *Service) (*write, error) {
	t, err := s.table(in.TableName)
	if err != nil {
		return nil, err
	}
	if err := in.Item.validate(); err != nil {
		return nil, err
	}
	w, err := in.begin(s, t, in.Item.pick(t.keyNames), nil)
	if err != nil {
		return nil, err
	}
	w.next, err = t.newRow(w.key, in.Item)
	return w, err
}

func (in *deleteInput) plan(s *Service) (*write, error) {
	t, err := s.table(in.TableName)
	if err != nil {
		return nil, err
	}
	return in.begin(s, t, in.Key, nil)
}

func (in *updateInput) plan(s *Service) (*write, error) {
	if in.ReturnValues != "" && in.ReturnValues != "ALL_NEW" {
		return nil, wire.Unsupported("ReturnValues %q", in.ReturnValues)
	}
	t, err := s.table(in.TableName)
	if err != nil {
		return nil, err
	}
	update, err := s.updates.parse(in.UpdateExpression)
	if err != nil {
		return nil, err
	}
	w, err := in.begin(s, t, in.Key, update.placeholders)
	if err != nil {
		return nil, err
	}
	if err := in.checkTargets(update.tree, t.keyNames); err != nil {
		return nil, err
	}
	if !w.allowed {
		return w, nil
	}
	item := in.Key
	if w.old != nil {
		item = w.old.item
	}
	item, err = in.updated(item, update.tree)
	if err != nil {
		return nil, err
	}
	if in.ReturnValues == "ALL_NEW" {
		w.returned = item
	}
	w.next, err = t.newRow(w.key, item)
	return w, err
}

func (s *Service) writeItem(request planner) (writeOutput, error) {
	w, err := request.plan(s)
	if err != nil {
		return writeOutput{}, err
	}
	if w.table.locked[w.key] {
		return writeOutput{}, wire.Errorf("TransactionConflictException", conflictMessage)
	}
	units := writeUnits(w.bytes())
	if err := s.throttle(w.demands(units, w.allowed)...); err != nil {
		return writeOutput{}, err
	}
	s.usage.WriteUnits += units
	if !w.allowed {
		return writeOutput{}, wire.Errorf("ConditionalCheckFailedException", conditionFailedMessage)
	}
	s.commit(w)
	return writeOutput{Attributes: w.returned}, nil
}

func (s *Service) commit(w *write) {
	if w.old != w.next {
		indexUnits := s.store(w.table, w.old, w.next)
		s.usage.IndexWriteUnits += indexUnits
	}
}
