package localdynamo

import (
	"cmp"
	"slices"

	"ecsq/shared/internal/local/wire"
)

const conditionFailedMessage = "The conditional request failed"

// writeInput is what all writes have in common.
type writeInput struct {
	bindings
	TableName                           string
	ConditionExpression                 *string
	ReturnValues                        string
	ReturnValuesOnConditionCheckFailure string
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
}

type writeOutput struct {
	Attributes attributes `json:",omitempty"`
}

// A planner works out what a write would do, and changes nothing.
type planner interface {
	plan(*Service) (*write, error)
}

// write is a valid request, held against the item as it is now.
type write struct {
	table     *table
	key       key
	old, next *row
	allowed   bool // by its condition
	// returned goes with the reply, whether the condition held or not.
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
	if w.allowed && in.ReturnValues == "ALL_OLD" || !w.allowed && in.ReturnValuesOnConditionCheckFailure == "ALL_OLD" {
		w.returned = w.old.attributes()
	}
	return w, nil
}

// open finds the table, and checks ReturnValues against what the call offers beyond ALL_OLD.
func (in *writeInput) open(s *Service, offered ...string) (*table, error) {
	if wanted := cmp.Or(in.ReturnValues, "NONE"); wanted != "NONE" && wanted != "ALL_OLD" && !slices.Contains(offered, wanted) {
		return nil, wire.Unsupported("ReturnValues %q in this call", wanted)
	}
	return s.table(in.TableName)
}

func (in *putInput) plan(s *Service) (*write, error) {
	t, err := in.open(s)
	if err = cmp.Or(err, in.Item.validate()); err != nil {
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
	t, err := in.open(s)
	if err != nil {
		return nil, err
	}
	return in.begin(s, t, in.Key, nil)
}

func (in *updateInput) plan(s *Service) (*write, error) {
	t, err := in.open(s, "ALL_NEW", "UPDATED_NEW")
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
	targets, err := in.targets(update.tree, t.keyNames)
	if err != nil || !w.allowed {
		return w, err
	}
	item := in.Key
	if w.old != nil {
		item = w.old.item
	}
	if item, err = in.updated(item, update.tree); err != nil {
		return nil, err
	}
	switch in.ReturnValues {
	case "ALL_NEW":
		w.returned = item
	case "UPDATED_NEW":
		w.returned = item.pick(targets)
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
	s.usage.WriteUnits += writeUnits(w.bytes())
	if !w.allowed {
		failure := wire.Errorf("ConditionalCheckFailedException", conditionFailedMessage)
		if w.returned != nil {
			failure.Fields = map[string]any{"Item": w.returned}
		}
		return writeOutput{}, failure
	}
	s.commit(w)
	return writeOutput{w.returned}, nil
}

func (s *Service) commit(w *write) {
	if w.old != w.next {
		indexUnits := s.store(w.table, w.old, w.next)
		s.usage.IndexWriteUnits += indexUnits
	}
}
