package localecs

// defaultSubnetSize is how many addresses a subnet has unless SetAddresses says otherwise.
const defaultSubnetSize = 65531

// subnet counts the addresses that tasks can take.
type subnet struct{ size, used int }

func (s *Service) subnet(id string) *subnet {
	if s.subnets[id] == nil {
		s.subnets[id] = &subnet{size: defaultSubnetSize}
	}
	return s.subnets[id]
}

// SetAddresses sets how many addresses a subnet has for tasks. Those in use stay so.
func (s *Service) SetAddresses(id string, n int) { s.subnet(id).size = n }

// FreeAddresses returns how many more awsvpc tasks a subnet can take.
func (s *Service) FreeAddresses(id string) int { return max(s.subnet(id).size-s.subnet(id).used, 0) }

// subnetID returns the one subnet that ECS tries for an awsvpc task, full or not.
func (t *task) subnetID() string {
	subnets := t.launch.request.NetworkConfiguration.AwsvpcConfiguration.Subnets
	return subnets[t.sequence%len(subnets)]
}

// attach gives a placed task its network interface. RunTask has long answered,
// so a full subnet shows only as a task that stops.
func (s *Service) attach(t *task) {
	if s.FreeAddresses(t.subnetID()) == 0 {
		reason := "Unexpected EC2 error while attempting to Create Network Interface in subnet '" +
			t.subnetID() + "': InsufficientFreeAddressesInSubnet"
		s.finish(t, RawStop{StopCode: "TaskFailedToStart", StoppedReason: reason, Containers: t.neverExited()})
		return
	}
	s.subnet(t.subnetID()).used++
	t.address = s.addressOf(t)
	s.advance(t, statusPending)
}
