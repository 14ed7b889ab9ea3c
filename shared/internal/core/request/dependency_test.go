package request

import (
	"fmt"
	"strings"
	"testing"
)

func dependent(id, keys string) (*Request, error) {
	return ParseRequest(fmt.Appendf(nil, `{"id":%q,"image":"alpine",%s}`, id, keys))
}

func TestDependenciesHaveOneNormalForm(t *testing.T) {
	const want = `{"count":2,"dependsOn":["a","b#3",{"each":true,"id":"c","on":"end"}],"image":"alpine"}`
	for _, spelling := range []string{
		`["a","b#3",{"id":"c","on":"end","each":true}]`,
		`[{"ID":"c","On":"END","each":"yes"},{"id":"b#3","each":false},{"id":"a","on":"success"},"a"]`,
	} {
		if r, err := dependent("x", `"count":2,"dependsOn":`+spelling); err != nil || string(r.Canonical()) != want {
			t.Errorf("%s: got %+v, %v", spelling, r, err)
		}
	}
}

func TestBadDependenciesAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		`"dependsOn":"a"`:                                      "dependsOn: must be a list",
		`"dependsOn":[""]`:                                     "dependsOn[0]: must be the id of a run",
		`"dependsOn":["a",null]`:                               "dependsOn[1]: must be the id of a run",
		`"dependsOn":[{"id":""}]`:                              "dependsOn[0]: must be the id of a run",
		`"dependsOn":[{"on":"end"}]`:                           "dependsOn[0].id: is required",
		`"dependsOn":[{"id":"a","on":"done"}]`:                 "dependsOn[0].on: must be one of success, failure, end",
		`"dependsOn":[{"jobId":"a"}]`:                          "dependsOn[0].jobId: unknown key",
		`"dependsOn":["x#1"]`:                                  "names the run itself",
		`"dependsOn":[{"id":"a","each":true}]`:                 "this run is none",
		`"count":2,"dependsOn":[{"id":"a#1","each":true}]`:     "is one member",
		`"dependsOn":[` + strings.Repeat(`"a",`, 100) + `"a"]`: "the limit is 100",
	} {
		if _, err := dependent("x", keys); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
