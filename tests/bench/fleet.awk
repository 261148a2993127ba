# A made-up fleet's log, as `sm-active -d 1m -o all -f csv` writes it on hosts of eight GPUs.
#
# usage: mawk -v gpus=256 -v days=30 [-v minutes=1] -f tests/bench/fleet.awk
BEGIN {
    srand(1)
    step = 60 * (minutes ? minutes : 1)
    print "time,host,gpu,window,sms,active,uuid,name,source,occupancy,tensor,dram,busy,memory_used,memory_total," \
        "power,temperature,clock,throttle,pcie_tx,pcie_rx,processes,user,job"
    for (first = 0; first < gpus; first += 8) {
        # One host in five is down for up to two days.
        down = rand() < 0.2 ? rand() * days * 86400 : -1e9
        up = down + rand() * 2 * 86400
        for (second = step; second <= days * 86400; second += step) {
            if (second > down && second < up) continue
            time = strftime("%Y-%m-%dT%H:%M:%S.004Z", 1793491200 + second, 1)
            for (gpu = first; gpu < first + 8 && gpu < gpus; gpu++) {
                if (second > until[gpu]) next_job(gpu, second)
                active = second > rest[gpu] ? 0 : load[gpu] * (0.9 + rand() / 10)
                printf "%s,node%d,%d,%.3f,132,%.5f,GPU-%08x-0000-4000-8000-000000000000,NVIDIA H100 80GB HBM3,gpm,", \
                    time, first / 8 + 1, gpu % 8, step, active, gpu
                printf "%.5f,%.5f,%.5f,%.5f,%.0f,85520809984,%.1f,41,1980000000,none,%d,%d,%s\n", \
                    active / 2, active / 3, active / 4, (active > 0), load[gpu] * 8e10, 70 + 600 * active, \
                    active * 1e8, active * 2e8, holder[gpu]
            }
        }
    }
}

# Work begins more often by day, and some users leave their jobs idle.
function next_job(gpu, second,    user, span) {
    span = 3600 * (1 + 30 * rand() * rand())
    user = int(20 * rand() * rand()) + 1
    if (rand() < (second % 86400 < 28800 || (second / 86400 + 1) % 7 < 2 ? 0.85 : 0.25)) {
        holder[gpu] = "0,\"\",\"\""; load[gpu] = 0; span /= 2
    } else {
        holder[gpu] = "1,user" user "," (4000 + ++jobs); load[gpu] = 0.05 + 0.9 * rand()
    }
    until[gpu] = second + span
    rest[gpu] = second + span * (user % 4 == 2 ? rand() : 1)
}
