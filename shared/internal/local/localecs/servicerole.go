package localecs

import "time"

// serviceRoleDelay is how long a new service-linked role takes to be usable.
const serviceRoleDelay = 10 * time.Second

// serviceRole is the account's AWSServiceRoleForECS. A new account has none.
type serviceRole struct {
	exists   bool
	usableAt time.Time
}

// create makes the role, unless it exists.
func (r *serviceRole) create(usableAt time.Time) {
	if !r.exists {
		r.exists = true
		r.usableAt = usableAt
	}
}

func (r *serviceRole) assume(now time.Time) error {
	if !r.exists || now.Before(r.usableAt) {
		return invalidParameter("Unable to assume the service linked role. Please verify that the ECS service linked role exists.")
	}
	return nil
}

// DeleteServiceRole leaves the account as if whoever made its clusters had not
// been allowed to create the service-linked role.
func (s *Service) DeleteServiceRole() { s.role = serviceRole{} }
