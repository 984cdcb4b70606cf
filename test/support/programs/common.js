export const options = JSON.parse(process.argv[2]);

export const report = (message) => new Promise((resolve) => process.send(message, resolve));

export const describe = ({code, message, peer, taskId}) => ({code, message, peer, taskId});

export const peakMemory = () => process.resourceUsage().maxRSS * 1024;
