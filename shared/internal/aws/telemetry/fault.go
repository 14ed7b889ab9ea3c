package telemetry

import (
	"fmt"
	"log/slog"

	"ecsq/shared/internal/aws/store"
)

// runError is an error about one run.
type runError struct {
	id  string
	err error
}

func (e runError) Error() string { return fmt.Sprintf("run %q: %v", e.id, e.err) }
func (e runError) Unwrap() error { return e.err }

// WithRunID ties an error to a run, so that it shows in that run's history.
func WithRunID(id string, err error) error {
	if err == nil {
		return nil
	}
	return runError{id, err}
}

// Fault logs errors that the function will get past, by a redelivery or the
// sweep. Lambda's Errors metric does not see those. id may be empty.
// A write conflict is got past in the same way, but is no fault and is not counted.
func (l *Log) Fault(id string, err error) {
	switch err := err.(type) { //nolint:errorlint // it takes the outermost error apart
	case nil:
	case runError:
		l.Fault(err.id, err.err)
	case interface{ Unwrap() []error }:
		for _, one := range err.Unwrap() {
			l.Fault(id, one)
		}
	default:
		attrs := []slog.Attr{slog.String("detail", err.Error())}
		if id != "" {
			attrs = append(attrs, slog.String("run", id))
		}
		if store.IsConflict(err) {
			l.write(slog.LevelInfo, "write conflict", attrs, nil)
			return
		}
		l.write(slog.LevelError, "fault", attrs, count("Faults"))
	}
}
