// Package run is the state machine of a run. It is pure: a record, an
// observation and the time go in, and the next record comes out. What remains
// to be done about a run is read off its record, so any invocation can pick up
// where another died.
package run
