// Package localecs is the ECS of the embedded AWS.
package localecs

import (
	"math/rand/v2"
	"time"

	"ecsq/shared/internal/localaws/vtime"
	"ecsq/shared/internal/localaws/wire"
)

type Cluster struct {
	Name           string
	ManagedScaling bool
	Tags           map[string]string
}
type Resources struct{ CPU, Memory, GPU int }
type Counts struct{ RunTask, ThrottledRunTask int }
type Task struct {
	ARN, Cluster, StartedBy, ClientToken, Definition string
	Env, Tags                                        map[string]string
	Command                                          []string
	Resources                                        Resources
	CreatedAt, PlacedAt, StartedAt, StoppedAt        time.Time
	LastStatus, StopCode                             string
	ExitCode                                         *int
}
type Service struct {
	FargateQuota int
	MissingFor   func() time.Duration
	StopDelay    time.Duration
	RefuseDelete func(cluster string) *wire.Error
	Script       func(*Task) Behaviour
	Runner       Runner
	OnChange     func(*Task)
}

func New(clock *vtime.Scheduler, random *rand.Rand, emit func(detailType string, detail []byte)) *Service {
	return &Service{}
}
func (s *Service) Operations() wire.Operations                       { return nil }
func (s *Service) AddCluster(Cluster)                                {}
func (s *Service) AddInstance(cluster string, size Resources) string { return "" }
func (s *Service) TerminateInstance(arn string)                      {}
func (s *Service) Interrupt(taskARN string)                          {}
func (s *Service) Tasks() []*Task                                    { return nil }
func (s *Service) ActiveClusters() []string                          { return nil }
func (s *Service) Revisions() map[string]int                         { return nil }
func (s *Service) Counts() Counts                                    { return Counts{} }
