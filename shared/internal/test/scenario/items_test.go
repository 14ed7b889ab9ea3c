package scenario

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ecsq/shared/internal/core/request"
	"ecsq/shared/internal/core/run"
	"ecsq/shared/internal/local/localaws"
	"ecsq/shared/internal/local/localecs"
	"ecsq/shared/internal/service"
)

func itemAt(index int) string {
	return fmt.Sprintf(`s3://in/it's "%d" ${ECSQ_INDEX} 日本 %s`, index, run.KeyOf(fmt.Sprint(index)))
}

// overItems returns an array on Fargate over so many items.
func (s *stack) overItems(id string, count int, keys string) *request.Request {
	s.t.Helper()
	items := make([]string, count)
	for i := range items {
		items[i] = itemAt(i)
	}
	req, err := request.ParseRequest(fmt.Appendf(nil, `{"id": %q, "image": "a", "command": ["cat", "${ECSQ_ITEM}"] %s}`, id, keys))
	s.must(err)
	array, err := req.WithItems(items)
	s.must(err)
	return array
}

func (s *stack) submit(requests ...*request.Request) {
	s.t.Helper()
	_, err := s.operator().Submit(s.t.Context(), requests, nil)
	s.must(err)
}

func (s *stack) gotItem(array string, index int) {
	s.t.Helper()
	id := run.MemberID(array, index)
	if task, want := s.hasTasks(id, 1)[0], itemAt(index); task.Env["ECSQ_ITEM"] != want || task.Command[1] != want || s.report(id).Item != want {
		s.t.Fatalf("%s ran %q with %q, and shows %q", id, task.Command, task.Env, s.report(id).Item)
	}
}

func TestMembersAndTheirRetriesGetTheirItems(t *testing.T) {
	for name, c := range map[string]struct {
		count int
		keys  string
	}{"in one message": {3, ""}, "in pages": {20_000, `, "indexes": [0, 2, 19999]`}} {
		t.Run(name, func(t *testing.T) {
			s, last := newStack(t), c.count-1
			s.ECS.Script = func(task *localecs.Task) localecs.Behaviour {
				if task.Env["ECSQ_RUN_ID"] == run.MemberID("a", last) {
					return localecs.Behaviour{RunFor: time.Second, ExitCode: 1}
				}
				return localecs.Behaviour{RunFor: time.Second}
			}
			s.submit(s.overItems("a", c.count, c.keys))
			s.reaches("a", "FAILED", 2*time.Minute, "1 of 3")
			s.gotItem("a", 0)
			s.gotItem("a", last)

			again, err := s.operator().RetryRequests(t.Context(), []string{"a"}, service.RetryOptions{NewID: "b"})
			s.must(err)
			s.submit(again...)
			s.reaches("b", "SUCCEEDED", time.Minute, "one member succeeded")
			s.gotItem("b", last)
			s.isClean()
		})
	}
}

func TestALongListLeavesEveryLoadSmall(t *testing.T) {
	s := newStack(t)
	pageReads := 0
	s.Observe = func(call *localaws.Call, reply []byte, _ error) {
		if call.Service != "dynamodb" || call.Function == "" || strings.Contains(string(call.Body), "IndexName") {
			return
		}
		if strings.Contains(string(call.Body), "items#") {
			pageReads++
		} else if len(reply) > 6000 {
			t.Errorf("%s read %d bytes", call.Operation, len(reply))
		}
	}
	array := s.overItems("a", request.MaxCount, `, "limit": {"key": "k", "max": 5}`)
	s.submit(array)
	s.reaches("a#7", "SUCCEEDED", 2*time.Minute)
	s.gotItem("a", 7)
	if most := 4 * len(array.ItemPages); pageReads > most {
		t.Errorf("pages were read or written %d times, want at most %d", pageReads, most)
	}
	last, err := s.operator().Status(t.Context(), "a#99999")
	if s.must(err); last.Item != itemAt(99_999) || last.Status != run.Waiting {
		t.Errorf("a member that is not written yet shows %+v", last)
	}
}

func TestARequestWaitsForThePagesThatItOvertook(t *testing.T) {
	s := newStack(t)
	pages, body := s.overItems("a", 5000, `, "indexes": [4999]`).Messages()
	_, orphan := s.overItems("orphan", 5001, "").Messages()
	s.send(string(body), string(orphan), string(pages[0]))
	s.Pass(10 * time.Minute)
	s.is("a", "")
	s.send(string(pages[1]), string(pages[1]))
	s.reaches("a", "SUCCEEDED", 6*time.Minute)
	s.gotItem("a", 4999)
	s.reaches("orphan", "FAILED InvalidRequest", time.Hour, "never arrived")
}
