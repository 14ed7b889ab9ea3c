package service

import (
	"context"
	"maps"
	"slices"

	"ecsq/shared/internal/core/run"
)

// maxShares keeps the settings small enough to read before every launch.
const maxShares = 500

// SetShare lets edit change a share's settings, which then act at once.
func (s *Service) SetShare(ctx context.Context, name string, edit func(*run.Share)) (run.Share, error) {
	var full bool
	shares, err := s.Store.EditShares(ctx, func(shares run.Shares) {
		share, known := shares[name]
		full = !known && len(shares) >= maxShares
		if !full {
			edit(&share)
			shares[name] = share
		}
	})
	if err != nil {
		return run.Share{}, err
	}
	if full {
		return run.Share{}, Usagef("%d shares have settings, which is the limit; `ecsq share unset` one that is not in use", maxShares)
	}
	return shares.Of(name), s.controlsChanged(ctx)
}

// UnsetShare gives a share the weight 1 and no cap, and reports whether it had settings.
func (s *Service) UnsetShare(ctx context.Context, name string) (wasSet bool, err error) {
	_, err = s.Store.EditShares(ctx, func(shares run.Shares) {
		_, wasSet = shares[name]
		delete(shares, name)
	})
	if err != nil {
		return false, err
	}
	return wasSet, s.controlsChanged(ctx)
}

// ShareUse is a share's settings, and its unfinished runs in all clusters.
type ShareUse struct {
	Name string `json:"share"`
	run.Share
	Load
}

// Shares returns the shares that have settings or unfinished runs, by name.
func (s *Service) Shares(ctx context.Context) ([]ShareUse, error) {
	controls, err := s.Store.Controls(ctx)
	if err != nil {
		return nil, err
	}
	scopes, _, err := s.loads(ctx)
	if err != nil {
		return nil, err
	}
	loads := map[string]Load{}
	for name := range controls.Shares {
		loads[name] = Load{}
	}
	for scope, load := range scopes {
		loads[scope.Share] = loads[scope.Share].plus(load)
	}
	var shares []ShareUse
	for _, name := range slices.Sorted(maps.Keys(loads)) {
		shares = append(shares, ShareUse{Name: name, Share: controls.Shares.Of(name), Load: loads[name]})
	}
	return shares, nil
}
