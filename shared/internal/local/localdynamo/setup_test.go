package localdynamo_test

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"

	"ecsq/shared/internal/local/localdynamo"
	"ecsq/shared/internal/local/sdktest"
	"ecsq/shared/internal/local/vtime"
)

type item = map[string]types.AttributeValue

var table = new("runs")

type rig struct {
	*localdynamo.Service
	*testing.T
	client *dynamodb.Client
	clock  *vtime.Scheduler
}

func setup(t *testing.T) *rig {
	clock := vtime.New(time.Unix(1_800_000_000, 0))
	service := localdynamo.New(clock, rand.New(rand.NewPCG(1, 2)))
	service.CreateTable(localdynamo.Table{
		Name: *table, HashKey: "pk", RangeKey: "sk", TTLAttribute: "expires",
		Indexes: []localdynamo.Index{{Name: "due", HashKey: "lane", RangeKey: "dueAt", Include: []string{"note"}}},
	})
	return &rig{service, t, dynamodb.NewFromConfig(sdktest.Config(service.Operations())), clock}
}

// attrs makes an item of alternating names and values.
func attrs(pairs ...any) item {
	if len(pairs) == 0 {
		return nil
	}
	made := item{}
	for i := 0; i < len(pairs); i += 2 {
		name := pairs[i].(string)
		switch value := pairs[i+1].(type) {
		case string:
			made[name] = &types.AttributeValueMemberS{Value: value}
		case int:
			made[name] = &types.AttributeValueMemberN{Value: strconv.Itoa(value)}
		case []byte:
			made[name] = &types.AttributeValueMemberB{Value: value}
		case types.AttributeValue:
			made[name] = value
		}
	}
	return made
}

// keyed is attrs with the key p/sk.
func keyed(sk string, pairs ...any) item { return attrs(append(pairs, "pk", "p", "sk", sk)...) }

func (r *rig) tryPut(it item) error {
	_, err := r.client.PutItem(r.Context(), &dynamodb.PutItemInput{TableName: table, Item: it})
	return err
}

func (r *rig) put(it item) {
	r.Helper()
	r.want(code(r.tryPut(it)), "")
}

// query follows all pages, and returns the items' range keys and the number of pages.
func (r *rig) query(in dynamodb.QueryInput) (keys string, pages int) {
	r.Helper()
	in.TableName = table
	for paginator := dynamodb.NewQueryPaginator(r.client, &in); paginator.HasMorePages(); pages++ {
		page, err := paginator.NextPage(r.Context())
		if err != nil {
			return code(err), 0
		}
		for _, it := range page.Items {
			keys += it["sk"].(*types.AttributeValueMemberS).Value + " "
		}
	}
	return keys, pages
}

func dueQuery() dynamodb.QueryInput {
	return dynamodb.QueryInput{IndexName: new("due"), KeyConditionExpression: new("lane = :l"), ExpressionAttributeValues: attrs(":l", "l")}
}

func (r *rig) pass(d time.Duration) {
	r.Helper()
	r.want(code(r.clock.Sleep(r.Context(), d)), "")
}

func (r *rig) want(got, want any) {
	r.Helper()
	if diff := cmp.Diff(want, got, sdktest.AllFields); diff != "" {
		r.Errorf("(-want +got)\n%s", diff)
	}
}

func code(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	if err != nil {
		return err.Error()
	}
	return ""
}
