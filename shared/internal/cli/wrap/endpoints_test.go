package wrap_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecs"

	"ecsq/shared/internal/cli/wrap"
)

func TestTheGoSDKReachesTheProxyWhateverItsEndpointSettings(t *testing.T) {
	const fips, dualStack = "AWS_USE_FIPS_ENDPOINT", "AWS_USE_DUALSTACK_ENDPOINT"
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }))
	defer proxy.Close()
	for name, c := range map[string]struct {
		env  map[string]string
		file string
		want []string
	}{
		"neither":                {},
		"both variables":         {env: map[string]string{fips: "true", dualStack: "TRUE"}, want: []string{fips, dualStack}},
		"the default profile":    {file: "[default]\nuse_fips_endpoint = true", want: []string{fips}},
		"a named profile":        {env: map[string]string{"AWS_PROFILE": "a"}, file: "[profile a]\nuse_dualstack_endpoint = true", want: []string{dualStack}},
		"a profile out of use":   {file: "[profile a]\nuse_fips_endpoint = true"},
		"a variable that is off": {env: map[string]string{fips: "false"}, file: "[default]\nuse_fips_endpoint = true"},
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "config")
			if err := os.WriteFile(file, []byte(c.file), 0o600); err != nil {
				t.Fatal(err)
			}
			for _, pair := range os.Environ() {
				if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
					t.Setenv(name, "")
				}
			}
			setenv(t, c.env)
			setenv(t, map[string]string{
				"AWS_CONFIG_FILE": file, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_EC2_METADATA_DISABLED": "true",
				"AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_ENDPOINT_URL_ECS": proxy.URL,
			})
			call := func() error {
				cfg, err := config.LoadDefaultConfig(t.Context())
				if err == nil {
					_, err = ecs.NewFromConfig(cfg).ListTasks(t.Context(), &ecs.ListTasksInput{})
				}
				return err
			}

			conflicts := wrap.EndpointConflicts(t.Context())
			if !slices.Equal(conflicts, c.want) {
				t.Errorf("the conflicts are %q, want %q", conflicts, c.want)
			}
			if err := call(); (err != nil) != (len(c.want) > 0) {
				t.Errorf("with the settings as they are, the SDK's error is %v", err)
			}
			for _, name := range conflicts {
				t.Setenv(name, "false")
			}
			if err := call(); err != nil {
				t.Error(err)
			}
		})
	}
}

func setenv(t *testing.T, variables map[string]string) {
	for name, value := range variables {
		t.Setenv(name, value)
	}
}
