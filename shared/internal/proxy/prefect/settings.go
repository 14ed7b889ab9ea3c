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
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// profile is the part of a Prefect profile that says where the API is.
type profile struct {
	URL        string `toml:"PREFECT_API_URL"`
	APIKey     string `toml:"PREFECT_API_KEY"`
	AuthString string `toml:"PREFECT_API_AUTH_STRING"`
}

// Configured returns a client of the API that a command would use, by its environment
// and then its profile. It returns nil if neither names one.
func Configured(getenv func(string) string, command []string) (*Client, error) {
	stored, err := readProfile(getenv, cmp.Or(profileFlag(command), getenv("PREFECT_PROFILE")))
	address := cmp.Or(getenv("PREFECT_API_URL"), stored.URL)
	if address == "" {
		return nil, err
	}
	api, invalid := url.Parse(address)
	if invalid != nil || api.Host == "" || api.Scheme != "http" && api.Scheme != "https" {
		return nil, errors.New("PREFECT_API_URL is not an http or https URL")
	}
	return &Client{api, cmp.Or(getenv("PREFECT_API_KEY"), stored.APIKey), cmp.Or(getenv("PREFECT_API_AUTH_STRING"), stored.AuthString)}, err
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

// readProfile returns the named profile, or else the active one.
func readProfile(getenv func(string) string, name string) (profile, error) {
	path := cmp.Or(getenv("PREFECT_PROFILES_PATH"), filepath.Join(cmp.Or(getenv("PREFECT_HOME"), "~/.prefect"), "profiles.toml"))
	if rest, inHome := strings.CutPrefix(path, "~"); inHome {
		path = filepath.Join(cmp.Or(getenv("HOME"), getenv("USERPROFILE")), rest)
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return profile{}, nil
	} else if err != nil {
		return profile{}, err
	}
	defer file.Close()
	var profiles struct {
		Active   string
		Profiles map[string]profile
	}
	_, err = toml.NewDecoder(transform.NewReader(file, unicode.BOMOverride(transform.Nop))).Decode(&profiles)
	if err != nil { // its text may quote a key
		return profile{}, fmt.Errorf("%s is not a file of Prefect profiles in TOML", path)
	}
	return profiles.Profiles[cmp.Or(name, profiles.Active)], nil
}
