//! What the control groups of a process say of its job.

#[derive(Debug, Default, PartialEq)]
pub(super) struct Cgroup {
    /// Whether the process is in a Slurm job.
    pub is_slurm: bool,
    /// From Slurm 26.05 on, the path does not have the job's number.
    pub slurm_job: Option<String>,
    pub pod: Option<String>,
    /// The first 12 digits of the container's id, as Docker and Podman show it.
    pub container: Option<String>,
}

fn pod(part: &str) -> Option<String> {
    let (_, uid) = part.trim_end_matches(".slice").rsplit_once("pod")?;
    let uid = uid.replace('_', "-");
    let is_hex = |byte: u8| byte.is_ascii_hexdigit() || byte == b'-';
    // A static pod has a hash in place of a UUID.
    (matches!(uid.len(), 32 | 36) && uid.bytes().all(is_hex)).then_some(uid)
}

fn container(part: &str) -> Option<String> {
    let id = part.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    let is_id = id.len() == 64
        && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        && !part.contains("conmon");
    id.get(..12).filter(|_| is_id).map(String::from)
}

impl Cgroup {
    /// From the text of /proc/PID/cgroup, of either version.
    pub fn parse(text: &str) -> Self {
        let mut found = Self::default();
        for path in text.lines().filter_map(|line| line.splitn(3, ':').nth(2)) {
            let parts = || path.split('/');
            // From inside a container, the path leads up with dots, and may lack the parts that name the scheduler.
            let is_relative = path.starts_with("/..");
            let below = |name: &'static str, is_in: bool| {
                path.split('/')
                    .skip_while(move |part| !is_in && !part.contains(name))
            };
            // The outermost job in the path counts, because a job may make cgroups of its own below it.
            let in_slurm = || below("slurm", is_relative && path.contains("/step_"));
            let is_number =
                |id: &&str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit());
            let job = in_slurm().find_map(|part| part.strip_prefix("job_").filter(is_number));
            found.is_slurm |= job.is_some() || in_slurm().any(|part| part.starts_with("step_"));
            found.slurm_job = found.slurm_job.or(job.map(String::from));
            let mut in_kubernetes = below("kubepods", is_relative);
            let pod = in_kubernetes.find_map(|part| pod(part.split(':').next()?));
            found.pod = found.pod.or(pod);
            found.container = found.container.or_else(|| parts().find_map(container));
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is to be found, and the text that it is found in.
    const FORMS: &str = r"
        slurm 123      | 9:cpuset:/slurm/uid_1000/job_123/step_0/task_0\n1:name=systemd:/system.slice/slurmd.service
        slurm 9        | 4:memory:/slurm_node7/uid_1000/job_9/step_batch
        slurm 123      | 0::/system.slice/slurmstepd.scope/job_123/step_0/user/task_0/job_5
        slurm 123      | 0::/system.slice/node7_slurmstepd.scope/job_123/step_extern/user/task_special
        slurm          | 0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0
        pod container  | 3:devices:/kubepods/burstable/pod{uid}/{id}
        pod container  | 0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{u_id}.slice/cri-containerd-{id}.scope
        pod container  | 0::/kubepods.slice/kubepods-pod{u_id}.slice/crio-{id}.scope
        pod container  | 0::/system.slice/containerd.service/kubepods-pod{u_id}.slice:cri-containerd:{id}
        pod container  | 0::/../../pod{uid}/{id}
        slurm 8        | 0::/../../../job_8/step_0/user
        container      | 0::/system.slice/docker-{id}.scope
        container      | 5:devices:/docker/{id}
        container      | 0::/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-{id}.scope/container
                       | 0::/user.slice/user-1000.slice/job_7
                       | 0::/system.slice/slurmd.service
                       | 0::/";

    #[test]
    fn reads_each_form() {
        const UID: &str = "0f3c2a9e-1b7d-4c55-9a10-7e2d5f8b6c41";
        for (facts, text) in FORMS.lines().filter_map(|line| line.split_once("| ")) {
            let text = text.replace(r"\n", "\n").replace("{uid}", UID);
            let text = text.replace("{u_id}", &UID.replace('-', "_"));
            let job = facts.trim_matches(|c: char| !c.is_ascii_digit());
            let expected = Cgroup {
                is_slurm: facts.contains("slurm"),
                slurm_job: (!job.is_empty()).then(|| job.into()),
                pod: facts.contains("pod").then(|| UID.into()),
                container: facts.contains("container").then(|| "abcdef012345".into()),
            };
            let found = Cgroup::parse(&text.replace("{id}", &"abcdef0123456789".repeat(4)));
            assert_eq!(found, expected, "{text}");
        }
    }
}
