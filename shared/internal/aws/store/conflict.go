package store

import (
	"errors"
	"slices"
)

var (
	// errContended means that a transaction had the item, so the write may be repeated.
	errContended = errors.New("the record is in use by a transaction")
	// errInProgress means that a transaction met its own earlier try. That may yet
	// succeed, so the caller must read the item again before it writes.
	errInProgress = errors.New("the transaction is still under way")
	// errThrottled is a throttle inside a reply, which the SDK does not retry.
	errThrottled = errors.New("the table is throttling")
)

// IsConflict reports whether all that went wrong is that another writer came first
// or had the item. Writers that work as they should meet each other all the time.
func IsConflict(err error) bool {
	switch err := err.(type) { //nolint:errorlint // errors.Is would be content with one part of several
	case interface{ Unwrap() []error }:
		return !slices.ContainsFunc(err.Unwrap(), func(part error) bool { return !IsConflict(part) })
	case interface{ Unwrap() error }:
		return IsConflict(err.Unwrap())
	}
	return errors.Is(err, ErrChanged) || errors.Is(err, errContended) || errors.Is(err, errInProgress)
}
