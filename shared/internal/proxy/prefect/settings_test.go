package prefect

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const profiles = `active = "team"

[profiles.team]
PREFECT_API_URL = "https://team.example/api"
PREFECT_API_KEY = "team-key"
PREFECT_LOGGING_TO_API_ENABLED = false

[profiles."my own"]
PREFECT_API_URL = 'http://own.example/api'
PREFECT_API_AUTH_STRING = "me:secret"
`

func TestTheAPIIsTheCommandsOwn(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(profiles)
	const team, own = "https://team.example/api team-key ", "http://own.example/api  me:secret"
	for name, c := range map[string]struct {
		file    string
		env     map[string]string
		command string
		want    string
	}{
		"nothing":            {"", nil, "", ""},
		"the active profile": {profiles, nil, "prefect worker start -p pool", team},
		"a BOM and CRLF":     {"\uFEFF" + strings.ReplaceAll(profiles, "\n", "\r\n"), nil, "", team},
		"UTF-16":             {utf16, nil, "", team},
		"PREFECT_PROFILE":    {profiles, map[string]string{"PREFECT_PROFILE": "my own"}, "", own},
		"the command's flag": {profiles, map[string]string{"PREFECT_PROFILE": "my own"}, "uv run prefect --profile team worker start", team},
		"the environment":    {profiles, map[string]string{"PREFECT_API_URL": "http://env.example"}, "", "http://env.example team-key "},
		"another home":       {profiles, map[string]string{"PREFECT_HOME": "~/elsewhere"}, "", ""},
		"a broken file":      {"PREFECT_API_KEY = team-key", nil, "", "profiles.toml has a syntax error"},
		"not a URL":          {"", map[string]string{"PREFECT_API_URL": "team.example"}, "", "not an http or https URL"},
	} {
		home := t.TempDir()
		if err := os.Mkdir(filepath.Join(home, ".prefect"), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(home, ".prefect", "profiles.toml"), []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		client, err := Configured(func(name string) string { return map[string]string{"HOME": home}[name] + c.env[name] }, strings.Fields(c.command))
		got := ""
		if err != nil {
			got = err.Error()
		} else if client != nil {
			got = client.api.String() + " " + client.apiKey + " " + client.authString
		}
		if !strings.HasSuffix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAProjectsFilesOutrankTheProfile(t *testing.T) {
	t.Chdir(t.TempDir())
	getenv := func(name string) string { return map[string]string{"PREFECT_PROFILES_PATH": "profiles.toml"}[name] }
	for _, step := range []struct{ file, text, want string }{
		{".env", "not { ours", ""},
		{"profiles.toml", profiles, "https://team.example/api team-key "},
		{"pyproject.toml", "[project]\nname = 'a'\n[tool.prefect]\napi.url = 'http://pyproject'", "http://pyproject team-key "},
		{"prefect.toml", "[api]\nurl = 'http://own'\nauth_string = 'a:b'", "http://own team-key a:b"},
		{".env", "\uFEFF# Prefect\r\nexport PREFECT_API_URL = \"http://dotenv\"\r\nPREFECT_API_KEY=new # ours\r\n", "http://dotenv new a:b"},
	} {
		if err := os.WriteFile(step.file, []byte(step.text), 0o600); err != nil {
			t.Fatal(err)
		}
		client, err := Configured(getenv, nil)
		got := ""
		if client != nil {
			got = client.api.String() + " " + client.apiKey + " " + client.authString
		}
		if err != nil || got != step.want {
			t.Errorf("with %s: got %q and %v, want %q", step.file, got, err, step.want)
		}
	}
}
