// Package run is the state machine of a run. It is pure: a record, an
// observation and the time go in, and the next record comes out. What remains
// to be done about a run is read off its record, so any invocation can pick up
// where another died.
//
// Decide is the way in. Each Input changes the record in its apply method, and
// advance then draws the conclusions that hold whatever the input was.
//
// Run.Wanted says which tasks are to be launched, and Run.StopReason why one is
// to be stopped. A slot is the place of one task in a run, through its relaunches.
package run
