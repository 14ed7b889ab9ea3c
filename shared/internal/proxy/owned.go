package proxy

import (
	"maps"
	"slices"
	"sync"
)

// owned is a set of things that this process made, and must see to when it exits. They
// are kept in memory because nothing stored tells them from another proxy's: several
// may share a lease's key, and an index lags.
type owned[T any] struct {
	mu     sync.Mutex
	byName map[string]T
	closed bool
}

var errExiting = refuse("ClientException", "the proxy is exiting")

// add must come before the call that makes the thing, where its name is known by then.
// It returns errExiting after close.
func (o *owned[T]) add(name string, thing T) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return errExiting
	}
	if o.byName == nil {
		o.byName = map[string]T{}
	}
	o.byName[name] = thing
	return nil
}

// remove reports whether the thing was there.
func (o *owned[T]) remove(name string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, was := o.byName[name]
	delete(o.byName, name)
	return was
}

func (o *owned[T]) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
}

// all returns the things in the order of their names.
func (o *owned[T]) all() []T {
	o.mu.Lock()
	defer o.mu.Unlock()
	var things []T
	for _, name := range slices.Sorted(maps.Keys(o.byName)) {
		things = append(things, o.byName[name])
	}
	return things
}
