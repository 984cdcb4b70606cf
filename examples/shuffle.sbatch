#!/bin/sh
# Submit with: sbatch examples/shuffle.sbatch flights.parquet --by origin --partitions 8 --out by-origin
# The input, the output and your home folder, which holds the secret, must be shared among the nodes.
#SBATCH --job-name=shuffle
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=2
#SBATCH --time=00:10:00

# On GPUs, ask for --gpus-per-node=2 and pass --device. If the hosts' names lead over another network than
# InfiniBand, name the card: export UCX_NET_DEVICES=mlx5_0:1

# Any program that calls Group.join() is started in the same way, as in: srun node job.js
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "${GPU_EXCHANGE:-gpu-exchange}" shuffle "$@"
