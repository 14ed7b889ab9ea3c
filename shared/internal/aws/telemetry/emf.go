package telemetry

import (
	"log/slog"
	"time"
)

// measurement is metric values with at most one dimension besides Stack.
type measurement struct {
	values                    []value
	dimension, dimensionValue string
}

type value struct {
	Name   string
	Unit   string `json:",omitempty"`
	amount float64
}

func count(name string) *measurement { return &measurement{values: []value{{Name: name, amount: 1}}} }

func (m *measurement) by(dimension, dimensionValue string) *measurement {
	m.dimension, m.dimensionValue = dimension, dimensionValue
	return m
}

// embed returns the measurement in CloudWatch's embedded metric format.
func (m *measurement) embed(stack string, at time.Time) []slog.Attr {
	type directive struct {
		Namespace  string
		Dimensions [][]string
		Metrics    []value
	}
	type metadata struct {
		Timestamp         int64
		CloudWatchMetrics []directive
	}
	dimensions, attrs := []string{"Stack"}, []slog.Attr{slog.String("Stack", stack)}
	if m.dimension != "" {
		dimensions, attrs = append(dimensions, m.dimension), append(attrs, slog.String(m.dimension, m.dimensionValue))
	}
	for _, v := range m.values {
		attrs = append(attrs, slog.Float64(v.Name, v.amount))
	}
	return append(attrs, slog.Any("_aws", metadata{at.UnixMilli(), []directive{{Namespace, [][]string{dimensions}, m.values}}}))
}
