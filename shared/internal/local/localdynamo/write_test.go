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

const (
	failed      = "ConditionalCheckFailedException"
	invalid     = "ValidationException"
	unsupported = "NotImplemented"
)

func TestItemsComeBackUntilDeleted(t *testing.T) {
	r := setup(t)
	stored := keyed("a", "s", "é<\"", "empty", "", "n", -7, "zero", 0, "b", []byte{0, 255}, "none", []byte{})
	r.put(stored)
	got, err := r.client.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: table, Key: keyed("a")})
	r.want(code(err), "")
	r.want(got.Item, stored)
	r.want(r.Items(*table)[0]["n"], localdynamo.Value{N: -7})

	_, err = r.client.DeleteItem(t.Context(), &dynamodb.DeleteItemInput{TableName: table, Key: keyed("a")})
	r.want(code(err), "")
	r.want(len(r.Items(*table)), 0)
	r.want(r.Usage().StoredBytes, int64(0))
}

func TestBadItemsAreRefused(t *testing.T) {
	r := setup(t)
	r.put(keyed("a", "lane", "l", "dueAt", 1))
	for _, bad := range []item{
		attrs("pk", "p"),
		keyed(""),
		keyed(strings.Repeat("x", 1025)),
		keyed("a", "lane", ""),
		keyed("a", "dueAt", "soon"),
		keyed("a", "big", make([]byte, 400<<10)),
	} {
		r.want(code(r.tryPut(bad)), invalid)
	}
	r.want(code(r.tryPut(keyed("a", "list", &types.AttributeValueMemberL{}))), unsupported)
	r.want(code(r.tryPut(keyed("a", "n", &types.AttributeValueMemberN{Value: "1.5"}))), unsupported)
}

func TestConditions(t *testing.T) {
	for _, c := range []struct {
		condition string
		values    item
		want      string
	}{
		{"attribute_exists(pk)", nil, ""},
		{"attribute_not_exists(pk)", nil, failed},
		{"n = :v", attrs(":v", 10), ""},
		{"n = :v", attrs(":v", "10"), failed},
		{"n > :v AND NOT n <= :v", attrs(":v", 9), ""},
		{"n < :v", attrs(":v", 10), failed},
		{"absent < :v", attrs(":v", 10), failed},
		{"absent <> :v", attrs(":v", 10), ""},
		{"n >= :v AND n <= :w and begins_with(sk, :s)", attrs(":v", 9, ":w", 10, ":s", "a"), ""},
		{"n = :v OR n = :w AND n = :w", attrs(":v", 10, ":w", 0), ""},
		{"(n = :v OR n = :w) AND n = :w", attrs(":v", 10, ":w", 0), failed},
		{"n = :v", attrs(":v", 10, ":unused", 0), invalid},
		{"n = :v", nil, invalid},
		{"#undefined = n", nil, invalid},
		{"attribute_exists(status)", nil, invalid},
		{"n =", nil, invalid},
		{"", nil, invalid},
		{"size(sk) > n", nil, unsupported},
		{"a.b = n", nil, unsupported},
		{"n BETWEEN n AND n", nil, unsupported},
	} {
		t.Run(c.condition, func(t *testing.T) {
			r := setup(t)
			r.put(keyed("ab", "n", 10))
			_, err := r.client.PutItem(t.Context(), &dynamodb.PutItemInput{
				TableName: table, Item: keyed("ab", "n", 11), ConditionExpression: &c.condition, ExpressionAttributeValues: c.values,
			})
			r.want(code(err), c.want)
			r.want(r.Items(*table)[0]["n"].N == 11, c.want == "")
		})
	}
}

func TestUpdates(t *testing.T) {
	r := setup(t)
	update := func(expression string, returns types.ReturnValue) any {
		out, err := r.client.UpdateItem(t.Context(), &dynamodb.UpdateItemInput{
			TableName: table, Key: keyed("a"), UpdateExpression: &expression, ReturnValues: returns,
			ExpressionAttributeNames: map[string]string{"#c": "count"}, ExpressionAttributeValues: attrs(":n", 2),
		})
		if err != nil {
			return code(err)
		}
		return out.Attributes
	}
	r.want(update("SET a = :n, b = :n ADD #c :n", types.ReturnValueAllNew), keyed("a", "a", 2, "b", 2, "count", 2))
	r.want(update("ADD #c :n REMOVE a", types.ReturnValueAllNew), keyed("a", "b", 2, "count", 4))
	r.want(update("SET #c = :n", types.ReturnValueAllNew), keyed("a", "b", 2, "count", 2))
	r.want(update("SET #c = if_not_exists(#c, :n), a = if_not_exists(a, :n) ADD b :n", types.ReturnValueAllNew), keyed("a", "a", 2, "b", 4, "count", 2))
	r.want(update("SET b = if_not_exists(b, :n) REMOVE #c", types.ReturnValueAllNew), keyed("a", "a", 2, "b", 4))
	r.want(update("SET #c = :n REMOVE #c", ""), invalid)
	r.want(update("SET #c = :n SET b = :n", ""), invalid)
	r.want(update("SET #c = :n REMOVE sk", ""), invalid)
	r.want(update("SET #c = :n", types.ReturnValueUpdatedNew), unsupported)
	r.want(update("SET #c = #c + :n", ""), unsupported)
}

func TestAddJoinsStringSets(t *testing.T) {
	r := setup(t)
	add := func(value any) string {
		_, err := r.client.UpdateItem(t.Context(), &dynamodb.UpdateItemInput{
			TableName: table, Key: keyed("a"), UpdateExpression: new("ADD tags :v"), ExpressionAttributeValues: attrs(":v", value),
		})
		return code(err)
	}
	set := func(members ...string) types.AttributeValue {
		return &types.AttributeValueMemberSS{Value: append([]string{}, members...)}
	}
	r.want([]string{add(set("b", "c")), add(set("a", "b")), add(1), add(set()), add(set("d", "d"))}, []string{"", "", invalid, invalid, invalid})
	r.want(r.Items(*table)[0]["tags"].SS, []string{"a", "b", "c"})
}

func creation(sk string) types.TransactWriteItem {
	return types.TransactWriteItem{Put: &types.Put{TableName: table, Item: keyed(sk), ConditionExpression: new("attribute_not_exists(pk)")}}
}

// transact returns the error's code, or the cancellation reasons.
func (r *rig) transact(token string, items ...types.TransactWriteItem) string {
	_, err := r.client.TransactWriteItems(r.Context(), &dynamodb.TransactWriteItemsInput{ClientRequestToken: &token, TransactItems: items})
	cancelled, ok := errors.AsType[*types.TransactionCanceledException](err)
	if !ok {
		return code(err)
	}
	var reasons []string
	for _, reason := range cancelled.CancellationReasons {
		reasons = append(reasons, *reason.Code)
	}
	return strings.Join(reasons, " ")
}

func TestTransactionsAreAllOrNothing(t *testing.T) {
	r := setup(t)
	r.put(keyed("taken"))
	r.want(r.transact("1", creation("a"), creation("taken")), "None ConditionalCheckFailed")
	r.want(r.transact("2", creation("a"), creation("a")), invalid)
	var many []types.TransactWriteItem
	for i := range 101 {
		many = append(many, creation(strconv.Itoa(i)))
	}
	r.want(r.transact("3", many...), invalid)
	r.want(len(r.Items(*table)), 1)

	r.want(r.transact("4", creation("a"),
		types.TransactWriteItem{Delete: &types.Delete{TableName: table, Key: keyed("taken")}},
		types.TransactWriteItem{Update: &types.Update{
			TableName: table, Key: keyed("b"), UpdateExpression: new("ADD n :n"), ExpressionAttributeValues: attrs(":n", 1),
		}}), "")
	r.want(r.Items(*table), []localdynamo.Item{{"pk": {S: "p"}, "sk": {S: "a"}}, {"pk": {S: "p"}, "sk": {S: "b"}, "n": {N: 1}}})
}

func TestATokenHoldsForTenMinutes(t *testing.T) {
	r := setup(t)
	r.want(r.transact("token", creation("a")), "")
	r.pass(9 * time.Minute)
	r.want(r.transact("token", creation("a")), "")
	r.want(r.transact("token", creation("b")), "IdempotentParameterMismatchException")
	r.pass(time.Minute)
	r.want(r.transact("token", creation("a")), "ConditionalCheckFailed")
}

func TestATransactionLocksItsItems(t *testing.T) {
	r := setup(t)
	r.TransactionWindow = time.Second
	r.want(r.transact("1", creation("a")), "")
	r.want(code(r.tryPut(keyed("a"))), "TransactionConflictException")
	r.want(r.transact("2", creation("b"), creation("a")), "None TransactionConflict")
	r.put(keyed("b"))
	r.pass(time.Second)
	r.put(keyed("a"))
}

func TestExpiryIsLateAndCanBeCalledOff(t *testing.T) {
	r := setup(t)
	soon := int(r.clock.Now().Unix()) + 60
	r.put(keyed("expiring", "expires", soon, "lane", "l", "dueAt", 1))
	r.put(keyed("kept", "expires", soon))
	r.put(keyed("kept"))
	r.pass(2 * time.Minute)
	r.want(len(r.Items(*table)), 2)
	r.pass(48 * time.Hour)
	r.want(r.Items(*table), []localdynamo.Item{{"pk": {S: "p"}, "sk": {S: "kept"}}})
	indexed, _ := r.query(dueQuery())
	r.want(indexed, "")
}

func TestTheBill(t *testing.T) {
	r := setup(t)
	costs := func(writes, indexWrites, reads float64, action func()) {
		t.Helper()
		before := r.Usage()
		action()
		after := r.Usage()
		r.want([]float64{after.WriteUnits - before.WriteUnits, after.IndexWriteUnits - before.IndexWriteUnits, after.ReadUnits - before.ReadUnits},
			[]float64{writes, indexWrites, reads})
	}
	put := func(pairs ...any) func() { return func() { r.put(keyed("a", pairs...)) } }
	get := func(consistent bool) func() {
		return func() {
			_, err := r.client.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: table, Key: keyed("a"), ConsistentRead: &consistent})
			r.want(code(err), "")
		}
	}
	// The key and the name "b" take 7 bytes.
	costs(1, 0, 0, put("b", make([]byte, 1017)))
	r.want(r.Usage().StoredBytes, int64(1124))
	costs(2, 0, 0, put("b", make([]byte, 1018)))
	costs(5, 0, 0, put("b", make([]byte, 4096)))
	costs(0, 0, 2, get(true))
	costs(0, 0, 1, get(false))
	costs(10, 0, 0, func() { r.want(r.transact("1", creation("a")), "ConditionalCheckFailed") })
	costs(5, 1, 0, put("lane", "l", "dueAt", 1))
	costs(1, 0, 0, put("lane", "l", "dueAt", 1, "unprojected", 1))
	costs(1, 1, 0, put("lane", "l", "dueAt", 1, "note", "projected"))
	costs(1, 2, 0, put("lane", "l", "dueAt", 2))
	costs(0, 0, 0.5, func() { r.query(dueQuery()) })
	costs(1, 1, 0, put())
}
