// Package localevents is the embedded AWS's EventBridge.
package localevents

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"quamina.net/go/quamina"

	"ecsq/shared/internal/local/vtime"
	"ecsq/shared/internal/local/wire"
)

// DefaultBus always exists, and gets the events of AWS's own services.
const DefaultBus = "default"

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
	Bus        string          `json:"-"`
}

// Target takes an event as JSON. It must not block.
type Target func(event []byte)

// Service holds the buses and their rules.
type Service struct {
	// Deliveries gives one extra delay for each copy that a target gets of an
	// event or a schedule's tick: none loses it, two double it.
	Deliveries func(detailType string, event []byte) []time.Duration
	// FailEntry is asked for each entry of PutEvents, and true fails it.
	FailEntry func() bool
	// OnPublish sees each event that PutEvents puts on a bus.
	OnPublish func(Event)
	// DiscardPublished keeps Published empty, for long runs.
	DiscardPublished bool

	clock     *vtime.Scheduler
	random    *rand.Rand
	latency   time.Duration
	buses     map[string]*bus
	published []Event
}

type bus struct {
	patterns *quamina.Quamina // matches indexes into targets
	targets  []Target
}

// New returns a service that takes latency to deliver an event.
func New(clock *vtime.Scheduler, random *rand.Rand, latency time.Duration) *Service {
	return &Service{clock: clock, random: random, latency: latency, buses: map[string]*bus{DefaultBus: {}}}
}

// CreateBus adds a bus, unless it exists.
func (s *Service) CreateBus(name string) {
	if s.buses[name] == nil {
		s.buses[name] = &bus{}
	}
}

// AddRule sends the events on a bus that match a pattern to a target.
func (s *Service) AddRule(busName, pattern string, target Target) (err error) {
	b := s.buses[busName]
	if b == nil {
		return fmt.Errorf("there is no event bus %q", busName)
	}
	if b.patterns == nil {
		if b.patterns, err = quamina.New(); err != nil {
			return err
		}
	}
	if err := b.patterns.AddPattern(len(b.targets), pattern); err != nil {
		return fmt.Errorf("event pattern %s: %w", pattern, err)
	}
	b.targets = append(b.targets, target)
	return nil
}

// AddSchedule sends a target a "Scheduled Event" at the end of every period.
func (s *Service) AddSchedule(ruleARN string, period time.Duration, target Target) {
	s.clock.After(period, func() {
		tick := s.stamp(Event{Source: "aws.events", DetailType: "Scheduled Event", Resources: []string{ruleARN}, Detail: []byte("{}")})
		s.deliver(tick.DetailType, tick.JSON(), target)
		s.AddSchedule(ruleARN, period, target)
	})
}

// Emit puts an event of an AWS service on the default bus. Detail is JSON.
func (s *Service) Emit(source, detailType string, resources []string, detail []byte) {
	s.route(s.stamp(Event{Source: source, DetailType: detailType, Resources: resources, Detail: detail, Bus: DefaultBus}))
}

// Published returns the events that PutEvents has put on a bus, oldest first.
func (s *Service) Published() []Event { return slices.Clip(s.published) }

// JSON returns the event as a target gets it.
func (e Event) JSON() []byte {
	encoded, err := json.Marshal(e)
	if err != nil {
		panic(fmt.Sprintf("localevents: the detail of a %q event is not JSON: %v", e.DetailType, err))
	}
	return encoded
}

func (s *Service) stamp(e Event) Event {
	e.Version, e.ID, e.Account, e.Region = "0", wire.UUID(s.random), wire.Account, wire.Region
	if e.Time.IsZero() {
		e.Time = s.clock.Now()
	}
	e.Time = e.Time.UTC().Truncate(time.Second)
	if e.Resources == nil {
		e.Resources = []string{}
	}
	return e
}

func (s *Service) route(e Event) {
	b := s.buses[e.Bus]
	if len(b.targets) == 0 {
		return
	}
	encoded := e.JSON()
	matches, err := b.patterns.MatchesForEvent(encoded)
	if err != nil {
		panic(fmt.Sprintf("localevents: matching a %q event: %v", e.DetailType, err))
	}
	// Matches come in map order.
	slices.SortFunc(matches, func(a, b quamina.X) int { return a.(int) - b.(int) })
	for _, match := range matches {
		s.deliver(e.DetailType, encoded, b.targets[match.(int)])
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
