module etcd-streams

go 1.22
