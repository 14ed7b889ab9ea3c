package requestfile

import (
	"strings"
	"testing"
)

func TestAHeaderIsToldFromAnItem(t *testing.T) {
	for lines, want := range map[string]bool{
		"path\ns3://b/a.csv\ns3://b/b.csv": true,
		"accession\nSRR001\nSRR002":        true,
		"Sample ID;Tissue\nA;liver":        true,
		"\"name\",\"age\"\n\"ann\",3":      true,
		"name\nann\nbob":                   true,
		"ann\nbob\ncy":                     false,
		"a.csv\nb.csv":                     false,
		"main\ndev\nv1.0":                  false,
		"first name\nlast name":            false,
		"path":                             false,
	} {
		if got := startsWithHeader(strings.Split(lines, "\n")); got != want {
			t.Errorf("%q: got %t", lines, got)
		}
	}
}
