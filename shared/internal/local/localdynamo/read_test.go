package localdynamo_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

func TestKeyConditionsInBothDirections(t *testing.T) {
	r := setup(t)
	for sk, dueAt := range map[string]int{"a": -5, "b": 9, "ba": 10, "bb": 10, "c": 100} {
		r.put(keyed(sk, "lane", "l", "dueAt", dueAt))
	}
	r.put(attrs("pk", "o", "sk", "b", "lane", "k", "dueAt", 10))
	r.put(attrs("pk", "pp", "sk", "b", "lane", "ll", "dueAt", 10))
	for _, c := range []struct {
		condition string
		value     any
		want      string
	}{
		{"pk = :h AND sk = :v", "b", "b"},
		{"pk = :h AND sk < :v", "b", "a"},
		{"pk = :h AND sk <= :v", "b", "a b"},
		{"pk = :h AND sk > :v", "b", "ba bb c"},
		{"(sk >= :v) AND (pk = :h)", "b", "b ba bb c"},
		{"pk = :h AND begins_with(sk, :v)", "b", "b ba bb"},
		{"lane = :h AND dueAt < :v", 10, "a b"},
		{"lane = :h AND dueAt <= :v", 10, "a b ba bb"},
		{"lane = :h AND dueAt > :v", -5, "b ba bb c"},
		{"lane = :h AND dueAt >= :v", 10, "ba bb c"},
		{"lane = :h AND dueAt = :v", 10, "ba bb"},
		{"lane = :h AND dueAt > :v", "text", invalid},
		{"pk = :h OR sk = :v", "b", invalid},
		{"pk > :h AND sk = :v", "b", invalid},
		{"pk = :h AND note = :v", "b", invalid},
	} {
		in := dynamodb.QueryInput{KeyConditionExpression: &c.condition, ExpressionAttributeValues: attrs(":h", "p", ":v", c.value)}
		if strings.HasPrefix(c.condition, "lane") {
			in.IndexName, in.ExpressionAttributeValues = new("due"), attrs(":h", "l", ":v", c.value)
		}
		want := strings.Fields(c.want)
		for _, forward := range []bool{true, false} {
			for _, in.Limit = range []*int32{nil, new(int32(1))} {
				in.ScanIndexForward = &forward
				if got, _ := r.query(in); !slices.Equal(strings.Fields(got), want) {
					t.Errorf("%s, forward %t: got %q, want %q", c.condition, forward, got, want)
				}
			}
			slices.Reverse(want)
		}
	}
}

func TestAPageEndsAtAMegabyte(t *testing.T) {
	r := setup(t)
	for _, sk := range []string{"a", "b", "c", "d"} {
		r.put(keyed(sk, "big", make([]byte, 390<<10)))
		r.pass(time.Second)
	}
	keys, pages := r.query(dynamodb.QueryInput{KeyConditionExpression: new("pk = :p"), ExpressionAttributeValues: attrs(":p", "p")})
	r.want(keys, "a b c d ")
	r.want(pages, 2)

	var counts []int32
	before := r.Usage().ReadUnits
	in := dynamodb.QueryInput{TableName: table, KeyConditionExpression: new("pk = :p"), ExpressionAttributeValues: attrs(":p", "p"), Select: "COUNT"}
	for paginator := dynamodb.NewQueryPaginator(r.client, &in); paginator.HasMorePages(); {
		page, err := paginator.NextPage(t.Context())
		if err != nil || page.Items != nil {
			t.Fatal(page, err)
		}
		counts = append(counts, page.Count)
	}
	r.want(counts, []int32{3, 1})
	r.want(r.Usage().ReadUnits-before, (293+98)/2.0)
}

func TestAnIndexIsSparseProjectedAndNeverConsistent(t *testing.T) {
	r := setup(t)
	r.put(keyed("a", "lane", "l", "dueAt", 1, "note", "shown", "other", "hidden"))
	r.put(keyed("b", "lane", "l"))
	in := dueQuery()
	in.TableName = table
	out, err := r.client.Query(t.Context(), &in)
	r.want(code(err), "")
	r.want(out.Items, []item{keyed("a", "lane", "l", "dueAt", 1, "note", "shown")})

	in.ConsistentRead = new(true)
	refusal, _ := r.query(in)
	r.want(refusal, invalid)
}

func TestChangesReachALaggingIndexInOrder(t *testing.T) {
	r := setup(t)
	lag := 10 * time.Second
	r.IndexLag = func() time.Duration { return lag }
	r.put(keyed("a", "lane", "l", "dueAt", 1))
	lag = 0
	r.put(keyed("a", "lane", "l", "dueAt", 3))
	r.put(keyed("b", "lane", "l", "dueAt", 2))
	early, _ := r.query(dueQuery())
	r.want(early, "b ")
	r.pass(11 * time.Second)
	late, _ := r.query(dueQuery())
	r.want(late, "b a ")
}

func TestOnlyAConsistentReadOfTheTableIsCurrent(t *testing.T) {
	r := setup(t)
	r.IndexLag = func() time.Duration { return time.Second }
	r.put(keyed("a"))
	sees := func(consistent bool) [2]bool {
		out, err := r.client.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: table, Key: keyed("a"), ConsistentRead: &consistent})
		r.want(code(err), "")
		keys, _ := r.query(dynamodb.QueryInput{KeyConditionExpression: new("pk = :p"), ExpressionAttributeValues: attrs(":p", "p"), ConsistentRead: &consistent})
		return [2]bool{out.Item != nil, keys == "a "}
	}
	r.want(sees(true), [2]bool{true, true})
	r.want(sees(false), [2]bool{})
	r.pass(2 * time.Second)
	r.want(sees(false), [2]bool{true, true})
}
