package prefect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/joho/godotenv"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// variables say where the API is, as the environment, .env and a profile spell that.
type variables struct {
	URL        string `toml:"PREFECT_API_URL"`
	APIKey     string `toml:"PREFECT_API_KEY"`
	AuthString string `toml:"PREFECT_API_AUTH_STRING"`
}

// project is the same in prefect.toml, and under tool.prefect in pyproject.toml.
type project struct {
	API struct {
		URL        string `toml:"url"`
		APIKey     string `toml:"key"`
		AuthString string `toml:"auth_string"`
	}
}

func variablesOf(getenv func(string) string) variables {
	return variables{
		URL:        getenv("PREFECT_API_URL"),
		APIKey:     getenv("PREFECT_API_KEY"),
		AuthString: getenv("PREFECT_API_AUTH_STRING"),
	}
}

// Configured returns a client of the API that a command would use in the working
// directory, or nil if no setting names one. A file that can't be read is passed
// over, so there may be both a client and an error.
func Configured(getenv func(string) string, command []string) (*Client, error) {
	sources, unread := readSources(getenv, command)
	var found variables
	for _, source := range sources {
		found.URL = cmp.Or(found.URL, source.URL)
		found.APIKey = cmp.Or(found.APIKey, source.APIKey)
		found.AuthString = cmp.Or(found.AuthString, source.AuthString)
	}
	if found.URL == "" {
		return nil, unread
	}
	api, err := url.Parse(found.URL)
	if err != nil || !isWebURL(api) {
		return nil, errors.New("PREFECT_API_URL is not an http or https URL")
	}
	return &Client{api: api, apiKey: found.APIKey, authString: found.AuthString}, unread
}

func isWebURL(address *url.URL) bool {
	return address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
}

// readSources returns what each place of Prefect's settings says, in Prefect's own order.
func readSources(getenv func(string) string, command []string) ([]variables, error) {
	var (
		dotenv    map[string]string
		own       project
		pyproject struct{ Tool struct{ Prefect project } }
		profiles  struct {
			Active   string
			Profiles map[string]variables
		}
	)
	decodeDotenv := func(text []byte, _ any) error {
		values, err := godotenv.UnmarshalBytes(text)
		dotenv = values
		return err
	}
	err := errors.Join(
		readFile(".env", &dotenv, decodeDotenv),
		readFile("prefect.toml", &own, toml.Unmarshal),
		readFile("pyproject.toml", &pyproject, toml.Unmarshal),
		readFile(profilesPath(getenv), &profiles, toml.Unmarshal),
	)
	profile := cmp.Or(profileFlag(command), getenv("PREFECT_PROFILE"), profiles.Active)
	return []variables{
		variablesOf(getenv),
		variablesOf(func(name string) string { return dotenv[name] }),
		variables(own.API),
		variables(pyproject.Tool.Prefect.API),
		profiles.Profiles[profile],
	}, err
}

// profileFlag returns NAME from "prefect --profile NAME worker start".
func profileFlag(command []string) string {
	for i := 0; i+1 < len(command); i++ {
		if filepath.Base(command[i]) != "prefect" {
			continue
		}
		if name, joined := strings.CutPrefix(command[i+1], "--profile="); joined {
			return name
		}
		if i+2 < len(command) && (command[i+1] == "--profile" || command[i+1] == "-p") {
			return command[i+2]
		}
	}
	return ""
}

func profilesPath(getenv func(string) string) string {
	home := cmp.Or(getenv("PREFECT_HOME"), "~/.prefect")
	path := cmp.Or(getenv("PREFECT_PROFILES_PATH"), filepath.Join(home, "profiles.toml"))
	if rest, inHome := strings.CutPrefix(path, "~"); inHome {
		return filepath.Join(cmp.Or(getenv("HOME"), getenv("USERPROFILE")), rest)
	}
	return path
}

// readFile decodes a file, if it is there. Most commands are not Prefect, so what
// is no regular file, or never mentions Prefect, is nobody's mistake.
func readFile(path string, into any, decode func([]byte, any) error) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && !info.Mode().IsRegular() {
		return nil // .env is often a virtual environment, or a pipe that only the command may read
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text) // it replaces what it can't decode
	err = decode(text, into)
	mentionsPrefect := strings.Contains(strings.ToLower(filepath.Base(path)+string(text)), "prefect")
	if err != nil && mentionsPrefect {
		return fmt.Errorf("%s has a syntax error", path) // the decoder's words may quote a key
	}
	return nil
}
