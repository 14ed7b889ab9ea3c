package request

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestItemsAreRefusedByPath(t *testing.T) {
	long := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	for fields, want := range map[string]string{
		`"items": []`:                                                     "items: is empty",
		`"items": ["a", null]`:                                            "items[1]: must be text",
		`"items": ["a\u0000"]`:                                            "items[0]: must be UTF-8 text without NUL",
		`"items": [` + long(MaxItemBytes+1) + `]`:                         "items[0]: has more than 4096 bytes",
		`"items": ["a"], "count": 1`:                                      `items: excludes "count"`,
		`"items": ["a", "b"], "indexes": [2]`:                             "indexes: must be below 2",
		`"items": ["a"], "roles": [{"name": "l"}]`:                        "items: a run with \"roles\" can't be an array",
		`"items": ["a"], "env": {"ECSQ_ITEM": "b"}`:                       "env.ECSQ_ITEM: ",
		`"itemPages": ["3:mine"]`:                                         "itemPages[0]: must be as ecsq wrote it",
		`"items": ["a", ` + long(4000) + `], "command": ["${ECSQ_ITEM}"]`: "the longest item with 4031",
	} {
		if got := refuse(t, `{"image": "a", `+fields+`}`).Error(); !strings.Contains(got, want) {
			t.Errorf("%.60s: got %.400s, want %s", fields, got, want)
		}
	}
	mustParse(t, `{"image": "a", "env": {"ECSQ_ITEM": "free without items"}}`)
}

func TestItemsKeepTheirSpelling(t *testing.T) {
	r := mustParse(t, `{"image": "a", "items": [1.10, " b ", true, " b "]}`)
	changed, err := r.With(Fields{"priority": 1})
	if want := []string{"1.10", " b ", "true", " b "}; err != nil || !slices.Equal(changed.Items, want) || changed.Count != 4 {
		t.Errorf("got %+v, %v", changed, err)
	}
	if got, want := string(r.Canonical()), `{"image":"a","itemPages":["4:ng26sgwj4c2ibqnp375espinxc"]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestALongListIsSentInPages(t *testing.T) {
	items := make([]string, MaxCount)
	for i := range items {
		items[i] = fmt.Sprintf("s3://in/\"%d\"\uFFFF", i)
	}
	r, err := mustParse(t, `{"id": "a", "image": "a"}`).WithItems(items)
	if err != nil {
		t.Fatal(err)
	}
	pages, body := r.Messages()
	var received []string
	for _, page := range pages {
		message, err := ParseMessage([]byte(strings.ReplaceAll(string(page), "\uFFFF", `\uffff`)))
		if err != nil {
			t.Fatal(err)
		}
		received = append(received, message.(ItemPage).Items...)
	}
	if sent := mustParse(t, string(body)); !slices.Equal(received, items) || sent.Fingerprint() != r.Fingerprint() || sent.Count != MaxCount || len(body) > 1000 {
		t.Errorf("%d items arrived, with the request %s", len(received), body)
	}
}

func TestAnItemNeverBecomesPartOfAScript(t *testing.T) {
	const item = `a b"; ${ECSQ_INDEX} ${ECSQ_ITEM} $(x)`
	for fields, want := range map[string]string{
		`"image": "a", "command": ["cat", "${ECSQ_INDEX}:${ECSQ_ITEM}"]`:                                                                     "7:" + item,
		`"image": "a", "command": ["sh", "run.sh", "-c", "${ECSQ_ITEM}"]`:                                                                    item,
		`"image": "a", "command": ["ssh", "-c", "${ECSQ_ITEM}"]`:                                                                             item,
		`"image": "a", "command": ["sh", "-c", "cat \"$1\"", "-", "${ECSQ_ITEM}"]`:                                                           item,
		`"image": "a", "command": ["sh", "-c", "cat ${ECSQ_INDEX} ${ECSQ_ITEM}"]`:                                                            "cat 7 ${ECSQ_ITEM-}",
		`"image": "a", "command": ["/bin/bash", "-euo", "pipefail", "-lc", "${ECSQ_ITEM}"]`:                                                  "${ECSQ_ITEM-}",
		`"taskDefinition": {"containerDefinitions": [{"name": "c", "image": "a", "entryPoint": ["sh", "-c"], "command": ["${ECSQ_ITEM}"]}]}`: "${ECSQ_ITEM-}",
	} {
		task := mustParse(t, `{"items": ["x"], `+fields+`}`).Roles[0].Options[0]
		binding := task.Bind(task.OwnDefinition(), false, new(Problems))
		container := Variables{EnvIndex: "7", EnvItem: item}.Apply(binding.Overrides, binding.Main).ContainerOverrides[0]
		if got := container.Command[len(container.Command)-1]; got != want || *container.Environment[1].Value != item {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}
