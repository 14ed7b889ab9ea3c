package localdynamo_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ecsq/shared/internal/local/localdynamo"
)

// units is a value that brings an item to just under so many write units.
func units(n int) string { return strings.Repeat("x", n<<10-100) }

func throttlingReason(err error) string {
	if refusal, ok := errors.AsType[*types.ThrottlingException](err); ok {
		return *refusal.ThrottlingReasons[0].Reason
	}
	return code(err)
}

func TestAKeyTakesAThousandWriteUnitsASecond(t *testing.T) {
	r := setup(t)
	for range 4 {
		r.put(keyed("a", "big", units(250)))
	}
	r.want(throttlingReason(r.tryPut(keyed("b"))), "TableWriteKeyRangeThroughputExceeded")
	elsewhere := types.TransactWriteItem{Put: &types.Put{TableName: table, Item: attrs("pk", "other", "sk", "a")}}
	r.wantCancelled([]string{"None", "ThrottlingError"}, elsewhere, creation("b"))
	r.want(len(r.Items(*table)), 1)
	r.want(r.Usage().WriteUnits, 1000.0)
	r.want(r.Load(), localdynamo.Load{PeakWriteUnits: 1003, PeakKey: "runs p", Throttled: 2})

	r.put(elsewhere.Put.Item)
	r.pass(time.Second)
	r.put(keyed("b"))
}

func TestABusyIndexKeyThrottlesOnlyTheWritesThatTouchIt(t *testing.T) {
	r := setup(t)
	inLane := func(pk, lane, note string) item {
		return attrs("pk", pk, "sk", "a", "lane", lane, "dueAt", 1, "note", note)
	}
	for i := range 4 {
		r.put(inLane(strconv.Itoa(i), "l", units(250)))
	}
	r.want(throttlingReason(r.tryPut(inLane("new", "l", ""))), "IndexWriteKeyRangeThroughputExceeded")
	r.wantCancelled([]string{"ThrottlingError"}, types.TransactWriteItem{Put: &types.Put{TableName: table, Item: inLane("new", "l", "")}})
	r.want(r.Load().PeakKey, "runs/index/due l")
	r.want(throttlingReason(r.tryPut(inLane("0", "m", ""))), "IndexWriteKeyRangeThroughputExceeded") // leaving is a write too
	r.put(inLane("0", "l", units(250)))
	r.put(inLane("new", "m", ""))
}

func TestAKeyTakesThreeThousandReadUnitsASecond(t *testing.T) {
	r := setup(t)
	r.put(keyed("a", "big", units(400)))
	count := func() error {
		_, err := r.client.Query(t.Context(), &dynamodb.QueryInput{
			TableName: table, KeyConditionExpression: new("pk = :p"), ExpressionAttributeValues: attrs(":p", "p"), Select: types.SelectCount,
		})
		return err
	}
	for range 60 {
		r.want(code(count()), "")
	}
	r.want(throttlingReason(count()), "TableReadKeyRangeThroughputExceeded")
	_, err := r.client.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: table, Key: keyed("b"), ConsistentRead: new(true)})
	r.want(throttlingReason(err), "TableReadKeyRangeThroughputExceeded")
	r.want(r.Usage().ReadUnits, 3000.0)
}

func (r *rig) wantCancelled(want []string, items ...types.TransactWriteItem) {
	r.Helper()
	_, err := r.client.TransactWriteItems(r.Context(), &dynamodb.TransactWriteItemsInput{TransactItems: items})
	var codes []string
	if cancelled, ok := errors.AsType[*types.TransactionCanceledException](err); ok {
		for _, reason := range cancelled.CancellationReasons {
			codes = append(codes, *reason.Code)
		}
	}
	r.want(codes, want)
}
