package recipes

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const recipes = "../../../../docs/recipes"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(recipes, name))
	must(t, err)
	return string(content)
}

// The other tests run the files, so this one makes them hold for the pages.
func TestEachBlockIsFromTheFileLastLinked(t *testing.T) {
	linkOrBlock := regexp.MustCompile("(?s)\\]\\(recipes/([^)]+)\\)|```(\\w*)\n(.*?)```")
	indentation := regexp.MustCompile(`(?m)^[ \t]+`)
	file, shown := "", map[string]bool{}
	for _, match := range linkOrBlock.FindAllStringSubmatch(read(t, "../recipes.md")+read(t, "../launchers.md"), -1) {
		switch link, language, block := match[1], match[2], match[3]; {
		case link != "":
			file = link
		case language == "console":
		case !strings.Contains(indentation.ReplaceAllString(read(t, file), ""), indentation.ReplaceAllString(block, "")):
			t.Errorf("%s does not have this block:\n%s", file, block)
		default:
			shown[file] = true
		}
	}
	must(t, fs.WalkDir(os.DirFS(recipes), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !shown[name] && filepath.Ext(name) != ".pyc" {
			t.Errorf("the pages show nothing of %s", name)
		}
		return err
	}))
}
