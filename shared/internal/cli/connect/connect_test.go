package connect

import "testing"

func TestOnlyLoopbackIsLocal(t *testing.T) {
	for endpoint, local := range map[string]bool{
		"http://127.0.0.1:4599": true, "http://localhost:1/": true, "http://[::1]:4599": true,
		"http://192.0.2.1:4599": false, "http://localhost.example:4599": false, "http://127.0.0.1:1@example.com:80": false,
		"https://127.0.0.1:4599": false, "127.0.0.1:4599": false, "http://127.0.0.1": false,
	} {
		if _, err := loopbackAddress(endpoint); (err == nil) != local {
			t.Errorf("%s: %v", endpoint, err)
		}
	}
}
