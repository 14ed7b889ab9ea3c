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

func measurementOf(values ...value) *measurement { return &measurement{values: values} }

func count(name string) *measurement { return measurementOf(value{Name: name, amount: 1}) }

func (m *measurement) by(dimension, dimensionValue string) *measurement {
	m.dimension = dimension
	m.dimensionValue = dimensionValue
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
	dimensions := []string{"Stack"}
	attrs := []slog.Attr{slog.String("Stack", stack)}
	if m.dimension != "" {
		dimensions = append(dimensions, m.dimension)
		attrs = append(attrs, slog.String(m.dimension, m.dimensionValue))
	}
	for _, v := range m.values {
		attrs = append(attrs, slog.Float64(v.Name, v.amount))
	}
	return append(attrs, slog.Any("_aws", metadata{
		Timestamp:         at.UnixMilli(),
		CloudWatchMetrics: []directive{{Namespace: Namespace, Dimensions: [][]string{dimensions}, Metrics: m.values}},
	}))
}
