// Package localevents is the embedded AWS's EventBridge: rules, schedules
// and PutEvents with its quota.
package localevents

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"quamina.net/go/quamina"

	"ecsq/shared/internal/local/vtime"
	"ecsq/shared/internal/local/wire"
)

// Event is an event, in the shape in which a target gets it.
type Event struct {
	Version    string          `json:"version"`
	ID         string          `json:"id"`
	DetailType string          `json:"detail-type"`
	Source     string          `json:"source"`
	Account    string          `json:"account"`
	Time       time.Time       `json:"time"`
	Region     string          `json:"region"`
	Resources  []string        `json:"resources"`
	Detail     json.RawMessage `json:"detail"`
}

// Target takes an event as JSON. It must not block.
type Target func(event []byte)

// Service holds the rules of the default bus, which is the only bus.
type Service struct {
	// Deliveries gives one extra delay for each copy that a target gets of an
	// event or a schedule's tick: none loses it, two double it.
	Deliveries func(detailType string, event []byte) []time.Duration
	// FailEntry is asked for each entry of PutEvents, and true fails it.
	FailEntry func() bool
	// OnPublish sees each event that PutEvents puts on the bus.
	OnPublish func(Event)
	// DiscardPublished keeps Published empty, for long runs.
	DiscardPublished bool

	clock     *vtime.Scheduler
	random    *rand.Rand
	latency   time.Duration
	patterns  *quamina.Quamina // matches indexes into targets
	targets   []Target
	published []Event
	quota     *rate.Limiter
	throttled int
}

// New returns a service that takes latency to deliver an event.
func New(clock *vtime.Scheduler, random *rand.Rand, latency time.Duration) *Service {
	patterns, _ := quamina.New() // only an option can make it fail
	s := &Service{clock: clock, random: random, latency: latency, patterns: patterns}
	s.SetQuota(defaultQuota)
	return s
}

// AddRule sends the events that match a pattern to a target.
func (s *Service) AddRule(pattern string, target Target) error {
	if err := s.patterns.AddPattern(len(s.targets), pattern); err != nil {
		return fmt.Errorf("event pattern %s: %w", pattern, err)
	}
	s.targets = append(s.targets, target)
	return nil
}

// AddSchedule sends a target a "Scheduled Event" at the end of every period.
func (s *Service) AddSchedule(ruleARN string, period time.Duration, target Target) {
	s.clock.After(period, func() {
		tick := s.newEvent("aws.events", "Scheduled Event", []byte("{}"), ruleARN)
		s.deliver(tick.DetailType, tick.JSON(), target)
		s.AddSchedule(ruleARN, period, target)
	})
}

// Emit puts an event of an AWS service on the default bus. Detail is JSON.
func (s *Service) Emit(source, detailType string, detail []byte) {
	s.route(s.newEvent(source, detailType, detail))
}

// Published returns the events that PutEvents has put on the bus, oldest first.
func (s *Service) Published() []Event { return slices.Clip(s.published) }

// JSON returns the event as a target gets it.
func (e Event) JSON() []byte {
	encoded, err := json.Marshal(e)
	if err != nil {
		panic(fmt.Sprintf("localevents: the detail of a %q event is not JSON: %v", e.DetailType, err))
	}
	return encoded
}

func (s *Service) newEvent(source, detailType string, detail []byte, resources ...string) Event {
	return Event{
		Version:    "0",
		ID:         wire.UUID(s.random),
		Account:    wire.Account,
		Region:     wire.Region,
		Time:       s.clock.Now().UTC().Truncate(time.Second),
		Source:     source,
		DetailType: detailType,
		Detail:     detail,
		Resources:  append([]string{}, resources...),
	}
}

func (s *Service) route(e Event) {
	if len(s.targets) == 0 {
		return
	}
	encoded := e.JSON()
	matches, err := s.patterns.MatchesForEvent(encoded)
	if err != nil {
		panic(fmt.Sprintf("localevents: matching a %q event: %v", e.DetailType, err))
	}
	// Matches come in map order.
	slices.SortFunc(matches, func(a, b quamina.X) int { return a.(int) - b.(int) })
	for _, match := range matches {
		s.deliver(e.DetailType, encoded, s.targets[match.(int)])
	}
}

func (s *Service) deliver(detailType string, event []byte, target Target) {
	copies := []time.Duration{0}
	if s.Deliveries != nil {
		copies = s.Deliveries(detailType, event)
	}
	for _, extra := range copies {
		s.clock.After(s.latency+extra, func() { target(event) })
	}
}
