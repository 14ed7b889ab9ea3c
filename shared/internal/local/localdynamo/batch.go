package localdynamo

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"ecsq/shared/internal/local/wire"
)

const maxBatchKeys = 100

type batchKeys struct {
	Keys           []attributes
	ConsistentRead bool
}

type batchGetInput struct{ RequestItems map[string]batchKeys }

type batchGetOutput struct {
	Responses       map[string][]attributes
	UnprocessedKeys map[string]batchKeys
}

// batchGetItem hands back the keys that were throttled, and fails only if all were.
func (s *Service) batchGetItem(in batchGetInput) (batchGetOutput, error) {
	out := batchGetOutput{Responses: map[string][]attributes{}, UnprocessedKeys: map[string]batchKeys{}}
	seen := map[string]bool{}
	processed := 0
	var throttle error
	for _, table := range slices.Sorted(maps.Keys(in.RequestItems)) {
		asked := in.RequestItems[table]
		out.Responses[table] = []attributes{}
		for _, k := range asked.Keys {
			spelt, _ := json.Marshal(k) // it was read from JSON
			if seen[table+string(spelt)] {
				return out, wire.Errorf("ValidationException", "Provided list of item keys contains duplicates")
			}
			seen[table+string(spelt)] = true
			got, err := s.getItem(getInput{TableName: table, Key: k, ConsistentRead: asked.ConsistentRead})
			switch {
			case isThrottle(err):
				throttle = err
				out.UnprocessedKeys[table] = batchKeys{
					Keys:           append(out.UnprocessedKeys[table].Keys, k),
					ConsistentRead: asked.ConsistentRead,
				}
				continue
			case err != nil:
				return out, err
			case got.Item != nil:
				out.Responses[table] = append(out.Responses[table], got.Item)
			}
			processed++
		}
		slices.Reverse(out.Responses[table]) // DynamoDB promises no order
	}
	if len(seen) == 0 || len(seen) > maxBatchKeys {
		return out, wire.Errorf("ValidationException", "BatchGetItem takes 1 to %d keys", maxBatchKeys)
	}
	if processed == 0 {
		return out, throttle
	}
	return out, nil
}

func isThrottle(err error) bool {
	refusal, refused := errors.AsType[*wire.Error](err)
	return refused && (refusal.Code == "ThrottlingException" || refusal.Code == "ProvisionedThroughputExceededException")
}
