package scenario

import (
	"encoding/json"
	"strings"
)

// sample is one value of an embedded metric.
type sample struct {
	// metric is "Namespace Name Dimension=Value ...".
	metric string
	name   string
	value  float64
}

// samples reads the functions' logs as CloudWatch would.
func (s *stack) samples() []sample {
	s.t.Helper()
	var samples []sample
	for _, line := range s.logLines() {
		var fields map[string]any
		var entry struct {
			AWS struct {
				Timestamp         int64
				CloudWatchMetrics []struct {
					Namespace  string
					Dimensions [][]string
					Metrics    []struct{ Name string }
				}
			} `json:"_aws"`
		}
		s.must(json.Unmarshal([]byte(line), &fields))
		s.must(json.Unmarshal([]byte(line), &entry))
		for _, directive := range entry.AWS.CloudWatchMetrics {
			var dimensions []string
			for _, dimension := range directive.Dimensions[0] {
				dimensions = append(dimensions, dimension+"="+fields[dimension].(string))
			}
			for _, metric := range directive.Metrics {
				value, isNumber := fields[metric.Name].(float64)
				if !isNumber || entry.AWS.Timestamp == 0 {
					s.t.Fatalf("CloudWatch would drop %s", line)
				}
				samples = append(samples, sample{directive.Namespace + " " + metric.Name + " " + strings.Join(dimensions, " "), metric.Name, value})
			}
		}
	}
	return samples
}

func (s *stack) lastValue(name string) float64 {
	s.t.Helper()
	last := -1.0
	for _, sample := range s.samples() {
		if sample.name == name {
			last = sample.value
		}
	}
	return last
}
